"""Trains and ranks TransE and TransD with kgrl and with PyKEEN, side by side and with the same settings.

    python benchmarks/embedding.py [EPOCHS] [cuda]

Run it on an idle machine. Each side's time is for its own training loop and its own filtered ranking of both ends.
"""

import sys

import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import model_resolver
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import CoreTriplesFactory
from timing import timed

import kgrl
from kgrl.graph.noise import permutation
from kgrl.models.embedding.module import Embedding
from kgrl.runs.config import TrainerOptions
from kgrl.runs.trainer import build_trainer, quiet_lightning

WIDTH, NEGATIVES, BATCH, RATE, MARGIN, RANKED = 100, 16, 1024, 0.001, 1.0, 1000
ENCODERS = {"transe": {"norm": 1}, "transd": {}}  # as PyKEEN has them by default


def ours(name, data, facts, epochs, device):
    torch.manual_seed(0)
    encoder = {"name": name, "width": WIDTH} | ENCODERS[name]
    options = {"encoder": encoder, "negatives": NEGATIVES, "margin": MARGIN, "learning_rate": RATE, "decay": None}
    model = Embedding(data, options)
    with quiet_lightning():
        options = TrainerOptions(accelerator=device, progress=False)
        trainer = build_trainer(options, logger=False, max_epochs=epochs, limit_val_batches=0)
        _, training = timed(lambda: trainer.fit(model, model.data_module(BATCH)))
    model.to(device).eval()
    mrr, ranking = timed(lambda: float(model.rank(facts.to(device))[:, 0].reciprocal().mean()))
    return training / epochs, len(facts) / ranking, mrr


def theirs(name, data, facts, epochs, device):
    train = CoreTriplesFactory(data.train.true, len(data.entities), len(data.relations))
    settings = {"embedding_dim": WIDTH, "loss": "marginranking", "loss_kwargs": {"margin": MARGIN}, "random_seed": 0}
    model = model_resolver.make(name, settings, triples_factory=train).to(device)
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=train,
        optimizer=torch.optim.Adam(model.parameters(), RATE),
        negative_sampler_kwargs={"num_negs_per_pos": NEGATIVES},
        automatic_memory_optimization=False,
    )
    _, training = timed(lambda: loop.train(train, epochs, BATCH, use_tqdm=False, pin_memory=False))
    known = [split.true for split in data.splits.values()]
    evaluate = RankBasedEvaluator().evaluate
    result, ranking = timed(lambda: evaluate(model, facts, 16, additional_filter_triples=known, use_tqdm=False))
    return training / epochs, len(facts) / ranking, result.get_metric("both.realistic.mrr")


def main(epochs=5, device="cpu"):
    data = kgrl.load_data("fb15k-237")
    facts = data.valid.true[permutation(len(data.valid.true), 0, first=RANKED)]
    for name in ENCODERS:
        results = {
            side: run(name, data, facts, int(epochs), device) for side, run in (("kgrl", ours), ("PyKEEN", theirs))
        }
        for side, (seconds, rate, mrr) in results.items():
            print(f"{name} {side}: {seconds:.2f} s an epoch, {rate:.0f} facts ranked a second, MRR {mrr:.3f}")
        us, them = results.values()
        print(f"{name}: training {them[0] / us[0]:.1f}x, ranking {us[1] / them[1]:.1f}x", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
