import random
from collections import Counter

import pytest
import torch

from kgrl import UserError
from kgrl.data.building import build_dataset
from kgrl.data.dataset import Dataset
from kgrl.data.files import read_facts
from kgrl.data.hiding import choose_hiding
from kgrl.data.negatives import Negatives
from kgrl.data.sharding import TrainingStream, evaluation_shard
from kgrl.graph import Graph
from kgrl_plugins.datasets.world import FILE

ROWS = read_facts(FILE)


def as_set(facts):
    return set(map(tuple, facts.tolist()))


def contents(data):
    splits = [(split.facts.tolist(), split.labels.tolist()) for split in data.splits.values()]
    return data.entities.ids, data.entities.labels, data.relations.ids, data.given, splits


def test_a_split_depends_on_its_seed_and_not_on_line_order_or_repeats(world):
    assert contents(build_dataset(random.Random(0).sample(ROWS * 2, 2 * len(ROWS)))) == contents(world)
    assert as_set(build_dataset(ROWS, seed=1).test.true) != as_set(world.test.true)


def test_a_split_loses_nothing_and_leaks_nothing(world):
    train, valid, test = (as_set(split.true) for split in world.splits.values())
    assert len(train) + len(valid) + len(test) == len(train | valid | test) == len(ROWS)
    assert (world.graph.degrees > 0).all()
    for split in (world.valid, world.test):
        assert len(split.true) == pytest.approx(len(ROWS) / 10, abs=2)
        assert split.labels.float().mean() == 0.5
        assert not world.graph.contains(split.true.flip(1)).any()
        assert not world.answer_graph.contains(split.facts[~split.labels]).any()


def test_false_training_facts_are_never_edges_and_held_out_splits_stay_balanced():
    false = [(head, "borders", "Japan", False) for head, relation, *_ in ROWS if relation == "capital"][:40]
    data = build_dataset(ROWS + false)
    assert 20 < (~data.train.labels).sum() < 40
    assert not data.answer_graph.contains(data.train.facts[~data.train.labels]).any()
    assert data.valid.labels.float().mean() == data.test.labels.float().mean() == 0.5


def test_a_test_fact_that_is_also_in_train_is_not_trained_on(caplog):
    data = build_dataset(ROWS, test=ROWS[:50])
    assert not data.graph.contains(data.test.true).any()
    assert "50 facts of train are also" in caplog.text
    assert len(data.valid.true) > 200
    assert data.answer_graph.num_edges == 2 * (len(ROWS) - 50)  # what was held out for validation comes back


def test_a_test_fact_is_not_validated_on():
    data = build_dataset(ROWS[100:], ROWS[:60], ROWS[50:100])
    assert (len(data.valid.true), len(data.test.true)) == (50, 50)
    with pytest.raises(UserError, match="valid split has no true fact of its own"):
        build_dataset(ROWS[100:], ROWS[:100], ROWS[:100])


def test_made_up_false_facts_are_distinct_even_on_a_dense_graph():
    rng = random.Random(0)
    data = build_dataset([(str(a), "r", str(b)) for a in range(30) for b in range(30) if a != b and rng.random() < 0.7])
    false = torch.cat([split.facts[~split.labels] for split in (data.valid, data.test)])
    assert len(as_set(false)) == len(false) > 100
    assert (false[:, 0] != false[:, 2]).all()
    assert not data.answer_graph.contains(false).any()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "r", "b")], "too few facts"),
        ([("a", "r", "b", False)], "no true fact"),
        ([*ROWS, (*ROWS[0][:3], False)], "both true and false"),
        ([(head, "r", tail) for head in "abcd" for tail in "wxyz"], "No plausible false fact"),
    ],
)
def test_data_that_cannot_be_learnt_from_says_why(rows, message):
    with pytest.raises(UserError, match=message):
        build_dataset(rows)


def test_a_dataset_survives_saving(tmp_path):
    data = build_dataset(ROWS, entity_labels={"Bern": "Bärn"})
    data.save(tmp_path / "data")
    assert contents(Dataset.load(tmp_path / "data")) == contents(data)


@pytest.mark.parametrize("end", [0, 2], ids=["head", "tail"])
def test_negatives_are_uniform_over_the_plausible_false_facts(end):
    facts = torch.stack([torch.randint(n, (60,)) for n in (7, 3, 7)], 1)
    facts = torch.cat([facts, torch.tensor([[7, 3, 8]])])  # a relation with nothing to swap in
    negatives, known = Negatives(Graph(facts, 9, 4)), as_set(facts)
    swap = negatives.swap_head if end == 0 else negatives.swap_tail
    for fact in facts.tolist():
        pool = {other[end] for other in known if other[1] == fact[1]}
        expected = {(*fact[:end], entity, *fact[end + 1 :]) for entity in pool} - known
        false, exists = swap(torch.tensor([fact]).expand(2000, 3), torch.arange(2000))
        assert exists.all() if expected else not exists.any()
        times = Counter(map(tuple, false[exists].tolist()))
        assert set(times) == expected
        assert all(count == pytest.approx(2000 / len(expected), rel=0.25) for count in times.values())


def test_shortcuts_that_validation_lacks_are_hidden(world):
    assert choose_hiding(world) == "mirror"
    pairs = [(f"a{n}", f"b{n % 7}") for n in range(40)]
    likes, knows = ([(a, relation, b) for a, b in pairs] for relation in ("likes", "knows"))
    assert choose_hiding(build_dataset(likes[10:] + knows[10:], likes[:5], likes[5:10])) == "pair"
    assert choose_hiding(build_dataset(likes[10:] + knows, likes[:5], likes[5:10])) == "fact"


def drawn(epochs, batch_size, rank=0, ranks=1, position=0):
    stream = TrainingStream(10, batch_size, 0, lambda rows, keys: torch.stack([rows, keys], 1))
    stream.rank, stream.ranks, stream.position = rank, ranks, position
    return [batch for _ in range(epochs) for batch in stream]


def test_ranks_share_out_the_batches_of_one_process():
    joined = [torch.cat(pair) for pair in zip(drawn(5, 3, 0, 2), drawn(5, 3, 1, 2), strict=True)]
    assert torch.equal(torch.stack(joined), torch.stack(drawn(5, 6)))
    rows, keys = torch.cat(joined).unbind(1)
    assert (rows.view(6, 10).sort().values == torch.arange(10)).all()
    assert len(rows.view(6, 10).unique(dim=0)) == 6
    assert len(keys.unique()) == 60


def test_a_stream_continues_from_its_position_with_any_batch_size():
    assert torch.equal(torch.cat(drawn(1, 25, position=12)), torch.cat(drawn(4, 4))[12:37])


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_evaluation_shards_hold_each_row_once(ranks):
    shards = [evaluation_shard(torch.arange(10), 4, rank, ranks) for rank in range(ranks)]
    assert all(shards)
    assert sorted(row for shard in shards for batch in shard for row in batch.tolist()) == list(range(10))
