"""How hard each relation is to learn by walking (Wang et al. 2019)."""

from typing import NamedTuple, Self

from torch import Tensor

from kgrl.graph.adjacency import Graph


class Difficulty(NamedTuple):
    """Fractions, for each relation and each inverse. Both are means over the entities that have the relation."""

    mean_selection_rate: Tensor
    """The share of a head's edges that have the relation."""
    mean_replacement_rate: Tensor
    """The share of a head's edges that lead to one of its tails by another relation."""

    @classmethod
    def of(cls, graph: Graph) -> Self:
        """These are the formulas that give the paper's table. It prints others, which do not."""
        source, relation = graph.sources[:-1], graph.relation[:-1]
        share = graph.degrees.double().reciprocal().index_select(0, source)
        others = share * graph.pair(source, graph.target[:-1])[1].sub_(1)
        heads = graph.relation[graph.fans[:-1]].bincount(minlength=graph.stay).clamp(min=1)
        return cls(*(relation.bincount(x, graph.stay) / heads for x in (share, others)))

    @property
    def factor(self) -> Tensor:
        """What regularisation is multiplied by: an easy relation overfits sooner."""
        return (self.mean_selection_rate + self.mean_replacement_rate).exp()
