"""The default reasoner: the question chooses each hop, and when to stop."""

from math import log

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgrl.extend.encoders import Encoded, TextEncoder
from kgrl.graph import Graph, Segments
from kgrl.graph.segments import distinct, log_sums, ranks
from kgrl.models.vrn.lessons import Lesson
from kgrl.models.vrn.options import VRNOptions
from kgrl.models.vrn.reasoner import Reasoner, Swept
from kgrl.models.vrn.routes import Routes
from kgrl.models.vrn.sweep import Exits, Hop, Level, refuse_if_crowded

_NEGLIGIBLE = log(1e-3)  # of a root's best route
_UNANSWERABLE = 0.05  # the prior odds that a question asks for facts which the graph lacks


class Steered(Reasoner):
    """Walks by different relations keep different states, so the right one is never averaged away.

    From a state g, attention reads the part of the question that is due, and a softmax picks a relation or stops.
    P(a | y, q) is the probability of the routes that reach a. Whether a walk may come back to y is learnt too.
    """

    def __init__(self, graph: Graph, encoder: TextEncoder, options: VRNOptions) -> None:
        super().__init__(graph, encoder, options)
        width = options.width
        self.read_token, self.read_sentence = nn.Linear(encoder.width, width), nn.Linear(encoder.width, width)
        self.look = nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, width))
        self.choose = nn.Linear(2 * width, graph.stay + 1)  # the last choice is to stop
        self.may_return = nn.Linear(width, 1)

    def sweep(self, graph: Graph, encoded: Encoded, topics: Tensor) -> Swept:
        encoded, roots, levels = self._read(encoded), len(topics), list[Level]()
        log_return = self._log_returns(encoded)[:, 1]
        # Of each state: its root, its vector, and the probability of its route. Of each entry: its state, and so on.
        root, vectors = torch.arange(roots, device=topics.device), encoded.sentence.new_zeros(roots, self.options.width)
        onward = self._choices(encoded, root, vectors, may_stop=False)[:, :-1]
        state, entity, clean = root, topics, torch.ones_like(topics, dtype=torch.bool)
        log_fit = torch.full_like(log_return, -torch.inf)
        for _ in range(self.options.hops):
            exits = Exits.of(graph, entity, starting=not levels)
            branches, branch = distinct(state[exits.entry] * graph.stay + exits.relation, onward.numel())
            kept = self._prune(onward.flatten()[branches], root[branches // graph.stay], log_fit)
            exits, branch = (
                Exits(*(column[kept[branch]] for column in exits)),
                (kept.cumsum(0) - 1)[branch[kept[branch]]],
            )
            parent, relation = branches[kept] // graph.stay, branches[kept] % graph.stay
            root, sizes = root[parent], graph.fans[exits.fan + 1] - graph.fans[exits.fan]
            refuse_if_crowded(sizes.new_zeros(roots).scatter_add_(0, root[branch], sizes))

            hop, vectors = Hop.along(graph, exits, branch, len(root)), self.propagate(vectors, parent, relation)
            choices = onward[parent, relation, None] + self._choices(encoded, root, vectors, may_stop=True)
            merit = clean[exits.entry] + 1 / (1 + sizes)  # a walk that never came back, and then one through no hub
            state, entity, onward = hop.group, hop.entity, choices[:, :-1]
            clean = (hop.total(clean[exits.entry].long()) > 0) & (entity != topics[root[state]])
            score = choices[state, -1] + log_return[root[state]] * ~clean
            levels.append(Level(hop, merit, root[state], score))
            leads_somewhere = torch.empty_like(choices[:, 0]).scatter_reduce_(
                0, state, score, "amax", include_self=False
            )
            log_fit = log_fit.logaddexp(log_sums(leads_somewhere, root, roots))
        # Routes that lead nowhere give up most of their probability, but a guess does not become a certainty.
        return Swept(levels, (log_fit.exp() * (1 - _UNANSWERABLE) + _UNANSWERABLE).log(), log_fit)

    def log_likelihood(self, graph: Graph, encoded: Encoded, lesson: Lesson, texts: Tensor, topics: Tensor) -> Tensor:
        """Each choice is normalised where it is made, so only the routes to the answers need to be swept."""
        return self._expected_fit(encoded.select(texts), lesson.routes.select(texts))

    def backwards(self, graph: Graph, encoded: Encoded, lesson: Lesson) -> tuple[Tensor, Tensor, Tensor]:
        relations = lesson.routes.relations
        places = (relations >= 0).sum(1, keepdim=True) - 1 - torch.arange(relations.shape[1], device=relations.device)
        relations = graph.inverse(relations.gather(1, places.clamp(min=0))).where(places >= 0, -1)
        scores = self._expected_fit(encoded, lesson.routes._replace(relations=relations))
        text = lesson.routes.ptr.diff().nonzero()[:, 0]
        return text, lesson.candidates.first[text], scores[text]

    def _expected_fit(self, encoded: Encoded, routes: Routes) -> Tensor:
        """log sum over routes of P(route | q) fit(route), for each text. Routes share the states of their prefixes."""
        encoded, text, stop = self._read(encoded), Segments.of(routes.ptr.diff()).row, len(self.relations)
        total = (self._log_returns(encoded)[text] + routes.fit.log()).logsumexp(1)
        root, state = text.unique(return_inverse=True)
        vectors, live = (
            encoded.sentence.new_zeros(len(root), self.options.width),
            torch.arange(len(text), device=text.device),
        )
        for depth, relations in enumerate(F.pad(routes.relations, (0, 1), value=-1).T):
            relation = relations[live]  # -1 is the last choice, which is to stop
            total = total.index_add(0, live, self._choices(encoded, root, vectors, may_stop=depth > 0)[state, relation])
            going = relation >= 0
            branches, state = distinct(state[going] * stop + relation[going], len(root) * stop)
            live, root = live[going], root[branches // stop]
            vectors = self.propagate(vectors, branches // stop, branches % stop)
        return log_sums(total, text, len(encoded.mask))

    def _read(self, encoded: Encoded) -> Encoded:
        return Encoded(self.read_token(encoded.tokens), encoded.mask, self.read_sentence(encoded.sentence).tanh())

    def _choices(self, encoded: Encoded, root: Tensor, vectors: Tensor, may_stop: bool) -> Tensor:
        """[states, 2R + 1] log-probabilities. `root` is sorted."""
        # The few states of a text attend to its tokens together, in one matrix product.
        place = torch.arange(len(root), device=root.device) - torch.searchsorted(root, root)
        looks = self.look(torch.cat([vectors, encoded.sentence.index_select(0, root)], 1))
        grid = looks.new_zeros(len(encoded.mask), int(place.max()) + 1 if len(root) else 0, looks.shape[1])
        attention = grid.index_put((root, place), looks) @ encoded.tokens.mT
        due = (attention.masked_fill(~encoded.mask[:, None], -torch.inf).softmax(2) @ encoded.tokens)[root, place]
        scores = self.choose(torch.cat([due, vectors], 1)).float()
        return scores.log_softmax(1) if may_stop else F.pad(scores[:, :-1].log_softmax(1), (0, 1), value=-torch.inf)

    def _log_returns(self, encoded: Encoded) -> Tensor:
        """[texts, 2]: that a walk may not come back to the topic, and that it may."""
        return F.pad(self.may_return(encoded.sentence).float(), (1, 0)).log_softmax(1)

    def _prune(self, scores: Tensor, root: Tensor, finished: Tensor) -> Tensor:
        """Which branches are in their root's beam, and matter beside its best. `root` is sorted."""
        best = finished.scatter_reduce(0, root, scores, "amax")
        return (ranks(scores, root) < self.options.beam) & (scores >= best[root] + _NEGLIGIBLE)
