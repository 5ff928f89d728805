"""How the agents and the judge see entities and relations."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgrl.extend.encoders import GraphEncoder
from kgrl.graph import Graph, Segments
from kgrl.models.debate.game import as_wide


@dataclass(frozen=True)
class Tokens:
    """One token follows the entities, for the asked head. One follows `stay`, to start a debate."""

    num_entities: int
    start: int

    @classmethod
    def of(cls, graph: Graph) -> "Tokens":
        return cls(graph.num_entities, graph.stay + 1)

    def disguise(self, entities: Tensor, head: Tensor, rows: Segments | None = None) -> Tensor:
        """Replace the asked head with its token, so that the judge cannot learn who it is.

        `head` broadcasts against `entities`, or else holds one value for each of their `rows`.
        """
        return entities.where(entities != (rows.spread(head) if rows else head), self.num_entities)

    def tables(self, width: int) -> tuple[nn.Parameter, nn.Parameter]:
        """A new entity table and a new relation table."""
        entities, relations = torch.empty(self.num_entities + 1, width), torch.empty(self.start + 1, width)
        return nn.Parameter(nn.init.xavier_uniform_(entities)), nn.Parameter(nn.init.xavier_uniform_(relations))

    @torch.no_grad()
    def fill(self, entities: Tensor, relations: Tensor, encoder: GraphEncoder) -> None:
        """Copy an encoder's vectors into two tables. The special tokens stay random."""
        for table, vectors in ((entities, encoder.entity_vectors()), (relations, encoder.edge_vectors())):
            table[: len(vectors)] = as_wide(vectors, table.shape[1])
