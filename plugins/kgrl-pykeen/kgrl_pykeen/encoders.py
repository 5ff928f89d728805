"""A PyKEEN model as a graph encoder."""

import torch
import torch.nn.functional as F
from pykeen.models import ERModel, model_resolver
from pykeen.nn import Representation
from pykeen.triples import KGInfo
from torch import Tensor

from kgrl import UserError
from kgrl.extend import Dataset, GraphEncoder
from kgrl_pykeen import PyKEENModelOptions


class PyKEENEncoder(GraphEncoder):
    def __init__(self, data: Dataset, options: PyKEENModelOptions) -> None:
        super().__init__(data, options)
        graph = KGInfo(self.num_entities, self.num_relations, create_inverse_triples=False)
        seed = int(torch.randint(2**31, ()))
        try:
            kind = model_resolver.lookup(options.model)
            model = kind(triples_factory=graph, embedding_dim=options.width, random_seed=seed, **options.args)  # type: ignore[arg-type,call-arg]
        except KeyError:
            raise UserError(f"PyKEEN has no model {options.model!r}. See `pykeen ls models`.") from None
        except (AssertionError, AttributeError, TypeError, ValueError) as error:
            raise UserError(f"PyKEEN cannot build {options.model} from a graph and these options: {error}") from None
        if not (isinstance(model, ERModel) and model.entity_representations and model.relation_representations):
            raise UserError(f"PyKEEN's {options.model} does not have vectors for both entities and relations.")
        self.model = model

    def entity_vectors(self) -> Tensor:
        return _real(self.model.entity_representations[0])

    def relation_vectors(self) -> Tensor:
        """As wide as the entities' vectors. Where a relation is a matrix, its numbers are pooled."""
        vectors = _real(self.model.relation_representations[0])
        return F.adaptive_avg_pool1d(vectors, _real(self.model.entity_representations[0], 1).shape[1])

    def score(self, facts: Tensor) -> Tensor:
        return self.model.score_hrt(facts.reshape(-1, 3)).view(facts.shape[:-1])

    def constrain(self) -> None:
        self.model.post_parameter_update()


def _real(table: Representation, rows: int | None = None) -> Tensor:
    vectors = table(None if rows is None else torch.arange(rows, device=table.device))
    return (torch.view_as_real(vectors) if vectors.is_complex() else vectors).flatten(1)
