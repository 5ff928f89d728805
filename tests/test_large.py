"""What only large graphs meet, with the limits lowered."""

import os
from pathlib import Path

import pytest
import torch

import kgrl
from cases import assert_identical, brief
from kgrl.data import cells, delimited, files
from kgrl.data.tables import read_table
from kgrl.graph import Graph
from kgrl.graph.noise import permutation
from kgrl.graph.paths import WIDE, Start, Trie, fans_of, follow, new_reach
from kgrl.graph.sorting import divide, order_of, ordered
from kgrl.models import linking
from kgrl.models.attnpath.schedule import count_rule_facts, schedule

RING = "".join(f"n{n},+{k},n{(n + k) % 200},note {n}\n" for n in range(200) for k in (1, 2, 3))


@pytest.fixture
def remembered(write, monkeypatch):
    monkeypatch.setattr(files, "LARGE", 0)
    return write("ring.csv", "head,relation,tail,note\n" + RING)


def test_a_file_is_read_once_and_gives_the_same_run(remembered, monkeypatch):
    first = kgrl.fit(data=remembered, max_batches=4)
    monkeypatch.delattr(files, "read_graph")
    again = kgrl.fit(data=remembered, max_batches=4)
    assert_identical(again.data.graph.index, first.data.graph.index)
    assert_identical(again.model.state_dict(), first.model.state_dict())
    assert again.audit().to_csv() == first.audit().to_csv()
    assert "note " in again.audit().to_csv()


def test_the_cache_never_outlives_a_change(remembered):
    first, stamp = kgrl.load_data(remembered), remembered.stat()
    assert not kgrl.load_data(remembered, split_seed=1).test.facts.equal(first.test.facts)
    kgrl.load_data(remembered)
    remembered.write_text(remembered.read_text().replace("n7,", "x7,"))
    os.utime(remembered, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert "x7" in kgrl.load_data(remembered).entities.ids
    assert len(list(Path("cache/graphs").glob("*/index.pt"))) == 1


@pytest.mark.parametrize("part", ["index.pt", "splits.npz", "names.json", "table-0.npy"])
def test_a_damaged_or_unwritable_cache_is_no_obstacle(remembered, part, write):
    first = kgrl.load_data(remembered)
    next(Path("cache/graphs").glob(f"*/{part}")).write_bytes(b"junk")
    assert_identical(kgrl.load_data(remembered).graph.index, first.graph.index)
    os.environ["KGRL_CACHE"] = str(write("a file", ""))
    assert_identical(kgrl.load_data(remembered).graph.index, first.graph.index)


def test_rows_keep_their_lines_across_blocks_and_pieces(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 3)
    monkeypatch.setattr(delimited, "_PIECE", 10)
    monkeypatch.setattr(cells, "_BATCH", 2)
    path = write("notes.csv", "head,relation,tail,note\n" + 'a,r,b,"two\nlines"\n\nc,r,d,,\n' * 5 + "e,r,f")
    table = read_table(path, files.FACT)
    assert table.lines.tolist() == [*(line + step for line in range(2, 22, 4) for step in (0, 3)), 22]
    assert list(table.others["note"]) == ["two\nlines", ""] * 5 + [""]


@pytest.mark.parametrize("bound", [7, 2**60])
def test_quick_sorts_and_divisions_agree_with_torch(bound):
    values = torch.randint(bound, (500,))
    assert order_of(values, bound).equal(values.argsort(stable=True))
    assert ordered(values.clone(), distinct=True).equal(values.unique())
    assert_identical(divide(values, 3), (values // 3, values % 3))
    assert permutation(500, bound, first=9).equal(permutation(500, bound)[:9])


@pytest.mark.parametrize(("spokes", "reached"), [(WIDE, WIDE - 1), (WIDE + 9, 0)])
def test_a_rule_does_not_join_everything_through_a_great_hub(spokes, reached):
    fans = fans_of(Graph(torch.tensor([(1 + n, 0, 0) for n in range(spokes)]), spokes + 1, 1))
    for source, sequence, expected in ((1, [0, 1], reached), (0, [1], spokes)):
        reach = new_reach(fans, trie := Trie.of(torch.tensor([sequence])))
        follow(fans, trie, Start(source, -1, torch.zeros(2, dtype=torch.bool).numpy()), False, reach)
        assert reach.ptr[-1] - reach.ptr[-2] == expected


def test_thousands_of_relations_share_the_budgets():
    assert (count_rule_facts([30_000] * 10), count_rule_facts([5000] * 2000)) == (2000, 100)
    facts = torch.arange(200_000)[:, None] % torch.tensor([977, 2000, 991])
    episodes = schedule(facts, range(2000), None, 0)[:, 1].bincount()
    assert episodes.min() == episodes.max() == pytest.approx(1250, abs=1)


def test_a_fixed_share_is_ranked_and_the_note_says_so(monkeypatch):
    whole = kgrl.fit(brief("embedding"))
    monkeypatch.setattr(linking, "_SCORES", 0)
    monkeypatch.setattr(linking, "_FEWEST", 120)
    sampled = kgrl.load(whole.path)
    assert "random 49%" in sampled.note
    assert 0 < abs(sampled.test()["test/mrr"] - whole.metrics["test/mrr"]) < 0.05
    assert sampled.test()["test/accuracy"] == whole.metrics["test/accuracy"]
