"""Writes a graph that nothing was tuned on.

    python benchmarks/graphs.py FACTS FILE.tsv

It has a tenth as many entities as facts, 2,000 relations, power-law degrees, and a hub with 100,000 edges. Each
even relation is drawn at random. Half the facts of each odd one follow from a rule of two even ones.
"""

import sys
from pathlib import Path

import numpy as np

RELATIONS, HUB, KINDS = 2000, 100_000, 50


def generate(count, seed=0):
    rng, entities = np.random.default_rng(seed), count // 10
    of_kind, each = entities // KINDS, (count - min(HUB, count // 10)) // RELATIONS

    def draw(kind, size, skew):  # the n-th entity of a kind has a chance that falls as a power of n
        return (rng.random(size) ** skew * of_kind).astype(np.int64) * KINDS + kind

    sizes = (each * 1.03 * (weights := np.arange(1, RELATIONS // 2 + 1) ** -0.5) / weights.mean()).astype(int) + 1
    ends = rng.integers(KINDS, size=(RELATIONS // 2, 2))
    ends[:KINDS, 0] = range(KINDS)
    drawn = [np.stack([draw(a, n, 1.5), draw(b, n, 3)], 1) for (a, b), n in zip(ends, sizes, strict=True)]
    pairs = []
    for number, first in enumerate(drawn):
        other = np.flatnonzero(ends[:, 0] == ends[number, 1])[0]
        second = drawn[other][drawn[other][:, 0].argsort()]
        low, high = (np.searchsorted(second[:, 0], first[:, 1], side) for side in ("left", "right"))
        onward = second[(low + rng.random(len(first)) * (high - low)).astype(int).clip(max=len(second) - 1), 1]
        ruled = (high > low) & (rng.random(len(first)) < 0.55)
        noise = np.stack([draw(ends[number, 0], len(first), 1.5), draw(ends[other, 1], len(first), 3)], 1)
        pairs += [first, np.where(ruled[:, None], np.stack([first[:, 0], onward], 1), noise)]
    facts = np.concatenate([np.insert(rows, 1, relation, axis=1) for relation, rows in enumerate(pairs)])
    spokes = rng.permutation(entities)[: min(HUB, count // 10)]
    hub = np.stack([spokes, np.zeros_like(spokes), np.zeros_like(spokes)], 1)
    return rng.permutation(np.concatenate([hub, rng.permutation(facts)[: count - len(hub)]]))


def write(count, path):
    facts = generate(int(count))
    with Path(path).open("w") as file:
        file.write("head\trelation\ttail\n")
        for some in np.array_split(facts, len(facts) // 100_000 + 1):
            file.writelines(f"Q{head}\tP{relation}\tQ{tail}\n" for head, relation, tail in some.tolist())


if __name__ == "__main__":
    write(*sys.argv[1:])
