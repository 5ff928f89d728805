"""From attention to evidence."""

import torch

from kgrl.data.dataset import Dataset
from kgrl.evidence import ConceptPair, Evidence, Reasons, Step
from kgrl.graph.segments import ranks
from kgrl.models.kagnet.network import Weighed
from kgrl.models.kagnet.schemas import Schemas

_PAIRS, _PATHS = 3, 2  # shown for a choice, and for each of those pairs
_FAINT = 0.005  # a share of the attention, below which only a choice's best path is shown


def find_reasons(data: Dataset, schemas: Schemas, weighed: Weighed) -> list[Reasons]:
    """For each choice, the pairs with paths that have the most attention, and their paths that have the most."""
    schemas, graph, names = schemas.to(torch.device("cpu")), data.answer_graph, data.entities
    beta, alpha, choice, pair = weighed.pairs.cpu(), weighed.paths.cpu(), schemas.by_choice.row, schemas.by_pair.row
    shown = ranks(beta.where(schemas.path_ptr.diff() > 0, -1), choice) < _PAIRS
    paths = (shown[pair] & (ranks(alpha, pair) < _PATHS)).nonzero()[:, 0]
    weights, order = (beta[pair] * alpha)[paths].sort(descending=True, stable=True)
    edges, pair = schemas.edges[paths[order]], pair[paths[order]]
    moves = torch.stack([graph.relation[edges].where(edges >= 0, -1), graph.target[edges]], 2)

    found: list[tuple[dict[ConceptPair, None], list[Evidence]]] = [({}, []) for _ in schemas.pair_ptr[1:]]
    columns = choice[pair], schemas.pairs[pair], beta[pair], weights, moves
    for place, (first, last), share, weight, walk in zip(*(column.tolist() for column in columns), strict=True):
        pairs, evidence = found[place]
        if evidence and weight < _FAINT:
            continue
        pairs[ConceptPair(names.ids[first], names.ids[last], names.label(first), names.label(last), share)] = None
        evidence.append(Evidence("for", weight, Step.along(data, first, (move for move in walk if move[0] >= 0))))
    return [Reasons(tuple(sorted(pairs, key=lambda each: -each.weight)), tuple(paths)) for pairs, paths in found]
