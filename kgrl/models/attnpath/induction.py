"""From the paths that the agent found to weighted rules."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgrl.data.hiding import Hide
from kgrl.graph import Graph
from kgrl.graph.noise import permutation
from kgrl.graph.paths import Trie, fans_of
from kgrl.models.attnpath.examples import Lessons, make_examples
from kgrl.models.attnpath.found import Tally, reverse
from kgrl.models.attnpath.matching import CHANNELS, Rules
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.attnpath.rulebook import Chapter, pairs_of
from kgrl.models.attnpath.weighing import Layout, fit_logistic, fit_ranking, review
from kgrl.models.calibration import calibrate

_RARE = 0.1  # a rival counts against a fact if less than this share of the true ones have one
_ENOUGH = 200  # facts


class Direction(NamedTuple):
    """What was learnt from asking for one end."""

    weights: Tensor
    calibration: Tensor
    # For each rule
    support: Tensor
    errors: Tensor
    gain: Tensor
    example: Tensor


def induce(graph: Graph, tally: Tally, true: Tensor, false: Tensor, hide: Hide, options: AttnPathOptions) -> Chapter:
    """Weigh the paths of one relation on its `true` facts: against the `false` ones if there are any, or else
    against wrong answers that are sampled."""
    paths, found = tally.best(int(true[0, 1]), options.max_rules)
    facts = _choose_facts(graph, true, hide)[: options.rule_facts]
    tails = _weigh(graph, paths, facts, true[:, 2], false, hide, options)
    heads = tails  # DeepPath has one classifier, whichever end is asked for
    if options.weights == "ranking":
        heads = _weigh(graph, reverse(graph, paths), graph.invert(facts), true[:, 0], false[:0], hide, options)
    # Given false facts have wrong tails, so then the tail alone judges a fact.
    alone = len(false) > 0 or heads is tails
    crowded = torch.stack([graph.span(*triples[:, :2].T)[1] > 1 for triples in (true, graph.invert(true))])
    share = (crowded.sum(1) + 1) / (len(true) + 1)
    gain = tails.calibration[0] * tails.gain
    return Chapter(
        paths,
        found,
        torch.stack([tails.weights, heads.weights]),
        torch.stack([tails.calibration, heads.calibration])[: 2 - alone],
        share.log() * (share < _RARE) * (not alone),
        torch.tensor(len(facts)),
        tails.support.long(),
        (tails.support / (tails.support + tails.errors).clamp(min=1)).float(),
        (gain / tails.support.clamp(min=1)).float(),
        facts[tails.example][:, ::2],
    )


def _choose_facts(graph: Graph, facts: Tensor, hide: Hide) -> Tensor:
    """In random order. Where the facts that will be asked for have no other link, prefer those that are like them."""
    facts = facts[permutation(len(facts), 0)]
    if hide != "pair":
        return facts
    links = graph.between(facts[:, 0], facts[:, 2])[0].bincount(minlength=len(facts))
    return facts[links.argsort(stable=True)[: max(_ENOUGH, int((links == 1).sum()))]]


def _weigh(
    graph: Graph, paths: Tensor, triples: Tensor, answers: Tensor, false: Tensor, hide: Hide, options: AttnPathOptions
) -> Direction:
    answers, deeppath = answers.contiguous(), options.weights == "deeppath"
    wrong = np.zeros(len(triples) + 1, np.int64), np.zeros(0, np.int64)
    if len(false):
        lists, listed = graph.with_facts(false).answers(triples)
        wrong = lists.ptr.numpy(), listed.numpy()
    lessons = Lessons(int(triples[0, 1]), pairs_of(graph, triples, hide), not len(false), *wrong, answers.numpy())

    layout = Layout(len(paths), len(paths) + graph.stay + 1, len(paths) + int(graph.inverse(triples[0, 1])))
    rules = Rules(fans_of(graph), Trie.of(paths), deeppath, np.zeros((layout.features, CHANNELS + 1), np.float32))
    examples, errors = make_examples(rules, lessons)
    weights = (fit_logistic if deeppath else fit_ranking)(examples, len(triples), layout)

    plausible = torch.full((graph.num_entities,), bool(len(false))).index_fill_(
        0, graph.range_of(lessons.relation), True
    )
    support, gain, example, *scored = map(torch.from_numpy, review(examples, weights, plausible.numpy()))
    for_rules = (column[: len(paths)] for column in (support, torch.from_numpy(errors), gain, example))
    return Direction(torch.from_numpy(weights), calibrate(*scored), *for_rules)
