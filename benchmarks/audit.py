"""Spoils a graph, fits a model to it, and sees how much of the damage an audit finds.

    python benchmarks/audit.py DATA MODEL [TOP]

2% of the facts get another tail that their relation has elsewhere, and 5% are lost.
"""

import sys
import time
from tempfile import TemporaryDirectory

import torch
from torchmetrics.functional.classification import binary_auroc

import kgrl
from kgrl.data.negatives import Negatives
from kgrl.graph.noise import key_of, permutation

WRONG, LOST = 0.02, 0.05


def main(name, model, top=50):
    top = int(top)
    data = kgrl.load_data(name)
    whole = data.graph_of(*data.splits)
    true = whole.facts[permutation(whole.num_edges // 2, 0)]
    spoilt, lost = int(WRONG * len(true)), int(LOST * len(true))
    false, exists = Negatives(whole).swap_tail(true[:spoilt], key_of(true[:spoilt]))

    def named(facts, names=data):
        return [(names.entities.ids[h], names.relations.ids[r], names.entities.ids[t]) for h, r, t in facts.tolist()]

    wrong, known = dict(zip(named(false[exists]), named(true[:spoilt][exists]), strict=True)), set(named(true))
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = kgrl.fit(model=model, data=[*wrong, *named(true[spoilt + lost :])], out=folder, progress=False)
        fitting, start = time.perf_counter() - start, time.perf_counter()
        doubted = {(each.head, each.relation, each.tail): each.likelier for each in run.audit(top=top)}
        seconds, gaps = time.perf_counter() - start, run.audit(missing=True, top=top)
    facts = run.data.answer_graph.facts
    area = binary_auroc(
        (-run.model.log_odds(facts, run.data.answer_graph)).sigmoid(),
        torch.tensor([each in wrong for each in named(facts, run.data)]),
    )
    mended = [(*fact[:2], other.answer) == wrong.get(fact) for fact, other in doubted.items() if other]
    found = sum((each.head, each.relation, each.tail) in known for each in gaps)
    print(f"ROC AUC {area:.3f} on {len(facts):,} facts, in {seconds:.1f} s after a fit of {fitting:.0f} s")
    print(f"{len(doubted.keys() & wrong)} of the top {top} are wrong")
    print(f"{sum(mended)} of {len(mended)} likelier values are right; {found} of {len(gaps)} missing facts are true")


if __name__ == "__main__":
    main(*sys.argv[1:])
