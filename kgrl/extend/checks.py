"""Checks that a plugin keeps its contract, for its author's tests. Each raises an AssertionError that says how not.

They take a plugin's registered name, and any of its options.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from io import BytesIO
from typing import Any, TypeVar, cast

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from kgrl.data.building import build_dataset
from kgrl.data.dataset import Dataset
from kgrl.data.questions import QuestionRow, build_questions
from kgrl.data.words import MASK
from kgrl.errors import UserError
from kgrl.extend import registry
from kgrl.extend.choices import RewardWeights
from kgrl.extend.encoders import GraphEncoder, TextEncoder
from kgrl.extend.rewards import NEEDS, Episodes, Rewards, RewardShaper
from kgrl.options import Options

Part = TypeVar("Part", bound=nn.Module)

_ENTITIES, _EPISODES, _STEPS = 120, 24, 3
_TEXTS = [f"what follows {MASK}", "", "zzyzx", "what comes two after the number that follows n7"]


def check_dataset(name: str, **options: Any) -> None:
    """It is the same each time, and nothing that is held out is also trained on."""
    data, again = (_maker("dataset", name, options)() for _ in range(2))
    _require(isinstance(data, Dataset), "The factory must give a Dataset, such as `build_dataset` makes.")
    same = all(
        torch.equal(a, b) for split in data.splits for a, b in zip(data.splits[split], again.splits[split], strict=True)
    )
    same &= (data.entities.ids, data.questions, data.choices) == (again.entities.ids, again.questions, again.choices)
    _require(same, "Two loads with the same options differ. Draw from a generator that `split_seed` seeds.")
    _require(all(isinstance(each, str) for each in (*data.entities.ids, *data.relations.ids)), "Names must be text.")
    held_out = torch.cat([data.valid.true, data.test.true])
    _require(not data.graph.contains(held_out).any(), "A validation or test fact is also a training fact.")


def check_reward(name: str, **options: Any) -> None:
    """With only what it `needs`, it pays finite rewards of the right shape, and a checkpoint restores it."""
    data = _small()
    encoder = _Vectors(data, Options()).requires_grad_(False)
    chosen = TypeAdapter(RewardWeights).validate_python({name: options})
    full, untouched = _episodes(data, encoder), _episodes(data, encoder)
    try:
        rewards, fresh = (Rewards(chosen, NEEDS, data.graph, encoder) for _ in range(2))
        rewards(full)
        rewards.loss(full)
    except UserError as error:
        raise AssertionError(error) from None
    tensors = [(value, getattr(untouched, key)) for key, value in vars(full).items() if isinstance(value, Tensor)]
    _require(all(torch.equal(*pair) for pair in tensors), "It changes the episodes, which other shapers read too.")

    needs = cast(RewardShaper, rewards.shapers[0]).needs
    withheld: dict[str, Any] = {need: None for need in NEEDS if need not in needs}
    try:
        rewards(replace(full, **withheld))
    except (AssertionError, AttributeError, TypeError) as error:
        raise AssertionError(f"It fails without {', '.join(withheld)}. Is one missing from `needs`?") from error
    if any(parameter.requires_grad for parameter in rewards.parameters()):
        _check_trainable(rewards, rewards.loss(full), "`loss`")
    _check_restored(rewards, fresh, lambda each: each(full))


def check_encoder(name: str, **options: Any) -> None:
    """Its vectors have the right shapes and depend on no other row, it can be trained, and a checkpoint restores it."""
    make = _maker("encoder", name, options, _small())
    encoder = make()
    _require(isinstance(encoder, GraphEncoder | TextEncoder), "The factory must give a GraphEncoder or a TextEncoder.")
    if isinstance(encoder, GraphEncoder):
        _check_graph_encoder(encoder.eval(), make().eval())
    else:
        _check_text_encoder(encoder.eval(), make().eval())


def _check_graph_encoder(encoder: GraphEncoder, fresh: GraphEncoder) -> None:
    data = _small()
    entities, relations, facts = encoder.entity_vectors(), encoder.edge_vectors(), data.train.facts[::7][:12]
    shapes = (len(data.entities), entities.shape[-1]), (data.graph.stay, entities.shape[-1])
    _require((entities.shape, relations.shape) == shapes, "Entities and relations each need a vector, of one width.")
    _require(entities.is_floating_point() and relations.is_floating_point(), "Vectors must hold real numbers.")
    scores = encoder.score(facts)
    _require(
        scores.shape == (12,) and bool(scores.isfinite().all()), "`score` must give a finite number for each fact."
    )
    _require(_close(encoder.score(facts.view(3, 4, 3)), scores.view(3, 4)), "`score` must take any leading dimensions.")
    _require(_close(encoder.score(facts[:1]), scores[:1]), "A fact's score depends on the rest of its batch.")
    matched = encoder.match(encoder.ask(facts[None, :, :2]), facts[None, :, 2])
    _require(matched.shape == (1, 12, 12) and _close(matched[0].diagonal(), scores), "`match` disagrees with `score`.")
    _check_trainable(encoder, scores.sum(), "`score`")
    _check_restored(encoder, fresh, lambda each: each.score(facts))


def _check_text_encoder(encoder: TextEncoder, fresh: TextEncoder) -> None:
    tokens = encoder.tokenise(_TEXTS)
    vectors, mask, sentence = encoder(tokens)
    shapes = (*mask.shape, encoder.width), (len(_TEXTS), encoder.width)
    _require((vectors.shape, sentence.shape) == shapes, "Each token and each text needs a vector of `width`.")
    _require(bool(mask.any(1).all() & sentence.isfinite().all()), "Even an empty text needs a token and a vector.")
    _require(_close(encoder.sentence_vectors(tokens), sentence), "`sentence_vectors` disagrees with `forward`.")
    for row, text in enumerate(_TEXTS):
        alone = encoder(encoder.tokenise([text]))
        same = _close(alone.sentence[0], sentence[row]) and _close(alone.tokens[0], vectors[row][mask[row]])
        _require(same, "A text's vectors depend on the rest of its batch. Is padding masked?")
    if any(parameter.requires_grad for parameter in encoder.parameters()):
        _check_trainable(encoder, sentence.square().sum(), "`forward`")
    _check_restored(encoder, fresh, lambda each: each(tokens).sentence)


def _check_trainable(part: nn.Module, value: Tensor | float, method: str) -> None:
    if isinstance(value, Tensor) and value.requires_grad:
        value.sum().backward()
    gradients = [parameter.grad for parameter in part.parameters() if parameter.grad is not None]
    _require(not any(each.is_sparse for each in gradients), "Gradients must be dense: NCCL cannot share sparse ones.")
    _require(any(each.any() for each in gradients), f"No gradient reaches its parameters from {method}.")


@torch.no_grad()
def _check_restored(part: Part, fresh: Part, use: Callable[[Part], Tensor]) -> None:
    torch.save(part.state_dict(), saved := BytesIO())
    fresh.load_state_dict(torch.load(BytesIO(saved.getvalue()), weights_only=True))
    results = []
    for each in (part, fresh):
        with torch.random.fork_rng(devices=()):
            results.append(use(each))
    _require(_close(*results), "A checkpoint does not restore it. Keep all its state in parameters and buffers.")


def _maker(kind: registry.Kind, name: str, options: dict[str, Any], *arguments: Any) -> Callable[[], Any]:
    plugin = registry.find(kind, name)
    saved = plugin.options.parse(options).model_dump(mode="json")  # as a run's configuration holds them
    return lambda: plugin.load()(*arguments, plugin.options.parse(saved))


@cache
def _small() -> Dataset:
    """Numbers in a ring."""
    data = build_dataset([(f"n{n}", f"+{k}", f"n{(n + k) % _ENTITIES}") for n in range(_ENTITIES) for k in (1, 2, 3)])
    rows = [QuestionRow(f"what follows n{n}", [f"n{(n + 1) % _ENTITIES}"]) for n in range(_ENTITIES)]
    rows += [QuestionRow(f"what comes two after n{n}", [f"n{(n + 2) % _ENTITIES}"]) for n in range(_ENTITIES)]
    return replace(data, questions=build_questions(data.entities, rows))


def _episodes(data: Dataset, encoder: GraphEncoder) -> Episodes:
    """Walks of every length from none to `_STEPS`, half of which end at their target."""
    graph, number = data.graph, torch.arange(_EPISODES)
    start, asked, target = graph.triples(number * 5).unbind(1)
    moved = number[:, None] // 2 % (_STEPS + 1) > torch.arange(_STEPS)
    invalid = ~moved & (number[:, None] % 3 == 1)
    relations, entities, here = torch.full(moved.shape, graph.stay), torch.zeros(moved.shape, dtype=torch.long), start
    for step, moving in enumerate(moved.T):
        edge = graph.ptr[here] + (number + step) % graph.degrees[here]
        entities[:, step] = here = graph.target[edge].where(moving, here)
        relations[moving, step] = graph.relation[edge[moving]]
    return Episodes(
        start,
        asked,
        relations.where(~invalid, 0),
        entities,
        moved,
        stance=1.0 - 2 * (number % 3 == 0),
        target=here.where(number % 2 == 0, target),
        judge_score=number - 9.0,
        invalid=invalid,
        encoder=encoder,
    )


class _Vectors(GraphEncoder):
    """What a shaper that needs an encoder is tried with."""

    def entity_vectors(self) -> Tensor:
        return torch.arange(8.0 * self.num_entities).view(-1, 8).sin()

    def relation_vectors(self) -> Tensor:
        return torch.arange(8.0 * self.num_relations).view(-1, 8).cos()

    def score(self, facts: Tensor) -> Tensor:
        return (self.entity_vectors()[facts[..., ::2]].prod(-2) * self.relation_vectors()[facts[..., 1]]).sum(-1)


def _close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first.float(), second.float(), rtol=1e-4, atol=1e-4)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)
