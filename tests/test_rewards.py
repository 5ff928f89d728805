from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

import kgrl
from kgrl import UserError
from kgrl.extend.choices import EncoderChoice, Weighted
from kgrl.extend.encoders import build_graph_encoder
from kgrl.extend.rewards import Episodes, Rewards

STAY = 12


@pytest.fixture
def episodes(world):
    """Two walks that reach entity 9, the second after an invalid attempt, and one from a tail that misses."""
    relations = torch.tensor([[0, 7, STAY], [3, 2, STAY], [1, 1, 1]])
    invalid = torch.tensor([[0, 0, 0], [1, 0, 0], [0, 0, 0]]).bool()
    return Episodes(
        start=torch.tensor([1, 2, 3]),
        asked=torch.tensor([4, 4, 10]),
        relations=relations,
        entities=torch.tensor([[5, 9, 9], [2, 9, 9], [6, 7, 8]]),
        moved=(relations != STAY) & ~invalid,
        stance=torch.ones(3),
        target=torch.tensor([9, 9, 9]),
        invalid=invalid,
        encoder=build_graph_encoder(EncoderChoice(name="transe"), world).requires_grad_(False),
    )


@pytest.fixture
def rewards(world, episodes):
    def rewards(**chosen):
        chosen = {name: Weighted.parse(choice) for name, choice in chosen.items()}
        return Rewards(chosen, ("target", "invalid"), world.graph, episodes.encoder)

    return rewards


def test_shapers_add_up_by_weight(rewards, episodes):
    expected = torch.tensor([[0, 0, 0.1 + 0.8 / 2], [-2, 0, 0.1 + 0.8], [0, 0, 0]])
    torch.testing.assert_close(rewards(reach=0.1, efficiency=0.8, invalid=2)(episodes), expected)


def test_a_miss_is_paid_the_log_probability_of_its_end_down_to_a_floor(rewards, episodes):
    log_probability = float(episodes.encoder.probability(torch.tensor([8, 4, 3])).log())  # it began at the tail
    assert log_probability < -1
    assert rewards(embedding={"floor": -9})(episodes)[:, -1].tolist() == pytest.approx([0, 0, log_probability])
    assert rewards(embedding=1)(episodes)[:, -1].tolist() == [0, 0, -1]


def test_diversity_is_minus_the_mean_cosine_with_earlier_paths_of_the_relation(rewards, episodes):
    diversity, vectors = rewards(diversity=1), episodes.encoder.relation_vectors()
    assert not diversity(episodes).any()
    mean = (1 + float(F.cosine_similarity(vectors[0] - vectors[1], vectors[2], 0))) / 2
    assert diversity(episodes)[:, -1].tolist() == pytest.approx([-mean, -mean, 0], abs=1e-6)
    assert not diversity(replace(episodes, asked=episodes.asked + 1)).any()


def test_novelty_fades_for_the_same_moves_whatever_was_tried_between_them(rewards, episodes):
    novelty = rewards(novelty=1)
    assert novelty(episodes)[:, -1].tolist() == [1, 1, 0]
    shifted = replace(episodes, relations=episodes.relations.roll(1, 1), moved=episodes.moved.roll(1, 1))
    assert novelty(shifted)[:, -1].tolist() == pytest.approx([2**-0.5, 2**-0.5, 0])
    assert novelty(replace(episodes, relations=episodes.relations + 1))[:, -1].tolist() == [1, 1, 0]


def test_the_debate_takes_the_same_shapers_and_names_what_it_lacks():
    rewards = {"reach": 1, "efficiency": 1, "diversity": 1, "novelty": 1, "embedding": 1}
    settings = {"model.rewards": rewards, "model.block": 1, "trainer.test": False}
    with pytest.raises(UserError, match="'diversity' needs encoder"):
        kgrl.fit(settings=settings)
    with pytest.raises(UserError, match="'judge' needs judge_score"):
        kgrl.fit(model="attnpath", settings={"model.rewards.judge": 1})
    run = kgrl.fit(max_batches=2, settings=settings | {"model.encoder.epochs": 1})
    assert run.model.rewards.shapers[4].counts.sum() > 0
