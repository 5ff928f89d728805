"""How the agents and the judge see entities and relations."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgrl.errors import UserError
from kgrl.extend.encoders import GraphEncoder
from kgrl.graph import Graph, Segments


@dataclass(frozen=True)
class Tokens:
    """Two tokens follow the entities, for the asked head and tail. One follows `stay`, to start a debate."""

    num_entities: int
    start: int
    mark_tail: bool

    @classmethod
    def of(cls, graph: Graph, mark_tail: bool) -> "Tokens":
        return cls(graph.num_entities, graph.stay + 1, mark_tail)

    def disguise(self, entities: Tensor, head: Tensor, tail: Tensor, rows: Segments | None = None) -> Tensor:
        """Replace the asked head with its token, so that the judge cannot learn who it is.

        `head` and `tail` broadcast against `entities`, or else hold one value for each of their `rows`.
        """
        for token, entity in enumerate((head, tail) if self.mark_tail else (head,), self.num_entities):
            entities = entities.where(entities != (rows.spread(entity) if rows else entity), token)
        return entities

    def tables(self, width: int) -> tuple[nn.Parameter, nn.Parameter]:
        """A new entity table and a new relation table."""
        entities, relations = torch.empty(self.num_entities + 2, width), torch.empty(self.start + 1, width)
        return nn.Parameter(nn.init.xavier_uniform_(entities)), nn.Parameter(nn.init.xavier_uniform_(relations))

    @torch.no_grad()
    def fill(self, entities: Tensor, relations: Tensor, encoder: GraphEncoder) -> None:
        """Copy an encoder's vectors into two tables. The special tokens stay random."""
        for table, vectors in ((entities, encoder.entity_vectors()), (relations, encoder.edge_vectors())):
            if (width := vectors.shape[1]) != table.shape[1]:
                raise UserError(f"The encoder is {width} wide, and the debate is not. Set model.width={width}.")
            table[: len(vectors)] = vectors
