"""From the paths that the agent found to weighted rules."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgrl.data.hiding import Hide
from kgrl.graph import Graph, Segments
from kgrl.graph.noise import permutation
from kgrl.graph.paths import Trie
from kgrl.models.attnpath.examples import Lessons, make_examples
from kgrl.models.attnpath.found import reverse
from kgrl.models.attnpath.matching import CHANNELS, Rules
from kgrl.models.attnpath.options import AttnPathOptions
from kgrl.models.attnpath.rulebook import Chapter, fans_of, pairs_of
from kgrl.models.attnpath.weighing import fit_logistic, fit_ranking, review
from kgrl.models.calibration import calibrate


class Direction(NamedTuple):
    """What was learnt from asking for one end."""

    weights: Tensor
    calibration: Tensor
    # For each rule
    support: Tensor
    errors: Tensor
    gain: Tensor
    example: Tensor


def induce(graph: Graph, paths: Tensor, true: Tensor, false: Tensor, hide: Hide, options: AttnPathOptions) -> Chapter:
    """Weigh the paths of one relation on its `true` facts: against the `false` ones if there are any, or else
    against wrong answers that are sampled."""
    true = true[permutation(len(true), 0)]
    tails = _weigh(graph, paths, true, false, hide, options)
    heads = tails  # DeepPath has one classifier, whichever end is asked for
    if options.weights == "ranking":
        heads = _weigh(graph, reverse(graph, paths), graph.invert(true), false[:0], hide, options)
    # Given false facts have wrong tails, so then the tail alone judges a fact.
    share = torch.tensor([1.0, 0.0] if len(false) or heads is tails else [0.5, 0.5])
    calibration = share[:, None] * torch.stack([tails.calibration, heads.calibration])
    gain = calibration[0, 0] * tails.gain + calibration[1, 0] * heads.gain
    return Chapter(
        paths,
        torch.stack([tails.weights, heads.weights]),
        calibration,
        torch.tensor(min(len(true), options.rule_facts)),
        tails.support.long(),
        (tails.support / (tails.support + tails.errors).clamp(min=1)).float(),
        (gain / tails.support.clamp(min=1)).float(),
        true[tails.example][:, ::2],
    )


def _weigh(graph: Graph, paths: Tensor, true: Tensor, false: Tensor, hide: Hide, options: AttnPathOptions) -> Direction:
    triples, answers, deeppath = true[: options.rule_facts], true[:, 2].contiguous(), options.weights == "deeppath"
    listed = Graph(false, graph.num_entities, graph.num_relations)
    first, count = listed.span(triples[:, 0], triples[:, 1])
    lists = Segments.of(count)
    wrong = lists.ptr.numpy(), listed.target[lists.count_from(first)].numpy()
    lessons = Lessons(int(triples[0, 1]), pairs_of(graph, triples, hide), not len(false), *wrong, answers.numpy())

    features = len(paths) + graph.stay + 1
    rules = Rules(fans_of(graph), Trie.of(paths), deeppath, np.zeros((features, CHANNELS), np.float32))
    examples, errors = make_examples(rules, lessons)
    weights = (fit_logistic if deeppath else fit_ranking)(examples, len(triples), len(paths), features)

    plausible = (answers.bincount(minlength=graph.num_entities) > 0) | bool(len(false))
    support, gain, example, *scored = map(torch.from_numpy, review(examples, weights, plausible.numpy()))
    for_rules = (column[: len(paths)] for column in (support, torch.from_numpy(errors), gain, example))
    return Direction(torch.from_numpy(weights), calibrate(*scored), *for_rules)
