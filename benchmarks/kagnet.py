"""Times KagNet's search against networkx, and tests what the graph adds to trained runs.

python benchmarks/kagnet.py speed RUN      # on an idle machine
python benchmarks/kagnet.py epoch RUN
python benchmarks/kagnet.py gain RUN...    # runs that differ in their seed
"""

import resource
import sys
import time
from itertools import islice, takewhile
from math import comb

import networkx as nx
import torch
from timing import timed

import kgrl
from kgrl.cores import map_cores
from kgrl.graph.segments import ranks
from kgrl.metrics.answers import score_choices
from kgrl.models.kagnet.grounding import Grounder
from kgrl.models.kagnet.options import GroundingOptions
from kgrl.runs.trainer import build_trainer, quiet_lightning

HOPS, KEEP, PEER_PAIRS = 3, 100, 400


def speed(path):
    model = kgrl.load(path).model
    questions = [*model.choices.train, *model.choices.valid, *model.choices.test]
    schemas, seconds = timed(lambda: model.grounder.ground(questions))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"grounded {len(questions):,} questions in {seconds:.0f} s and {peak:.1f} GB, with the run loaded")
    kept, found = (schemas.edges >= 0).sum(1).bincount()[1:].tolist(), schemas.counts.sum(0).tolist()
    print(
        "paths kept, by length:", ", ".join(f"{some:,} of {every:,}" for some, every in zip(kept, found, strict=False))
    )

    # networkx has no parallel edges or scores. With equal scores, the best paths are the shortest, as its are.
    grounder = Grounder(model.data, model.graph_encoder, GroundingOptions(parallel=False, unjoined=True, hops=1))
    pairs = grounder.ground(model.choices.valid).pairs.unique(dim=0)
    links = grounder.links._replace(score=grounder.links.score * 0 + 0.5)
    ours, seconds = timed(lambda: map_cores(lambda some: links.join(some, HOPS, KEEP), pairs.split(4096)))
    rate, lengths = len(pairs) / seconds, torch.cat([each.pair.bincount(minlength=len(each.counts)) for each in ours])
    peer = nx.Graph(model.graph.triples(torch.from_numpy(links.edge).long())[:, ::2].tolist())

    def search(source, target):
        try:
            paths = nx.shortest_simple_paths(peer, source, target)
            return len(list(islice(takewhile(lambda path: len(path) <= HOPS + 1, paths), KEEP)))
        except nx.NetworkXException:
            return 0

    sample = torch.arange(0, len(pairs), len(pairs) // PEER_PAIRS)
    theirs, seconds = timed(lambda: [search(*pair) for pair in pairs[sample].tolist()])
    assert theirs == lengths[sample].tolist(), "the two searches disagree"
    slow = len(sample) / seconds
    print(f"search: {rate:,.0f} pairs a second, networkx {slow:.0f}: {rate / slow:,.0f}x")


def epoch(path):
    """Of the graph network alone. Random vectors stand in for the cached ones, which take as long."""
    run = kgrl.load(path)
    model, exam_of = run.model, run.model.exam

    def exam(questions):
        found = exam_of(questions)
        if found.vectors is None:
            found.vectors, _ = torch.randn(len(found.tokens), model.encoder.width), found.schemas
            laps.append(time.perf_counter())
        return found

    model.exam, model.seen, laps = exam, 10**9, []
    with quiet_lightning():
        options = run.config.trainer.model_copy(update={"progress": False})
        trainer = build_trainer(options, logger=False, max_epochs=1, limit_val_batches=0)
        trainer.fit(model.train(), model.data_module(options.batch_size))
    print(f"an epoch on cached statements: {time.perf_counter() - laps[0]:.0f} s")


@torch.no_grad()
def gain(*paths):
    for path in paths:
        model = kgrl.load(path).model
        exam, columns, moved = model.exam(model.choices.test), [], []
        for rows in torch.arange(len(exam.questions)).split(128):
            schemas, statements = exam.schemas.select(rows), model.statement(*exam.encode(rows, frozen=True))
            scores, weighed = model.weigh(schemas, statements)
            columns.append(torch.stack([scores, statements.scores], 1))
            pair = schemas.by_pair.row
            choice, attention = schemas.by_choice.row[pair], weighed.pairs[pair] * weighed.paths
            drawn = torch.rand(len(pair), generator=torch.Generator().manual_seed(0))
            after = [model.weigh(schemas.without(ranks(by, choice) == 0), statements)[0] for by in (attention, drawn)]
            moved.append((torch.stack(after, 1) - scores[:, None]).abs()[choice.unique()])
        whole, text = score_choices(exam.questions, torch.cat(columns)).T
        won, lost = int((whole > text).sum()), int((whole < text).sum())
        p = min(1, 2 * sum(comb(won + lost, n) for n in range(min(won, lost) + 1)) / 2 ** (won + lost))  # McNemar's
        top, random = torch.cat(moved).mean(0).tolist()
        print(f"{path}: {whole.mean():.3f} against {text.mean():.3f} with no graph; won {won}, lost {lost}, p {p:.2g}")
        print(f"  removing a choice's top path moves its log-odds by {top:.3f}, and a random one by {random:.3f}")


if __name__ == "__main__":
    {"speed": speed, "epoch": epoch, "gain": gain}[sys.argv[1]](*sys.argv[2:])
