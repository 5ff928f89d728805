"""Times each model's training on one and on two one-thread processes, and counts the bytes that they exchange.

    python benchmarks/scaling.py [MODEL...]

Run it on an idle Linux machine: the bytes are those that cross the loopback interface.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

WORK = {  # a recipe or none, settings, and the batches that are timed
    "debate": (None, {"model": "debate", "data": "r2d2-wn18rr"}, 160),
    "attnpath": ("attnpath-wn18rr", {"model.encoder.epochs": 1}, 40),
    "vrn": ("vrn-metaqa", {}, 100),
    "kagnet": ("kagnet-commonsenseqa", {}, 20),
    "embedding": (None, {"model": "embedding", "data": "fb15k-237"}, 100),
}
WARM_UP = 10

# For the projection, which has no overlap of work and traffic: a step's seconds on one card, its collectives, and for
# each number of cards the bytes a second of a link and the seconds of one collective's latency.
STEP, COLLECTIVES, CLUSTERS = 0.015, 5, {8: (200e9, 30e-6), 64: (25e9, 200e-6)}


def measure(name, ranks):
    import torch
    from lightning.pytorch import Callback

    from kgrl import load_data
    from kgrl.ranks import join_ranks
    from kgrl.runs.loading import build_model
    from kgrl.runs.pretraining import pretrain
    from kgrl.runs.request import configure
    from kgrl.runs.trainer import build_trainer, quiet_lightning

    recipe, settings, batches = WORK[name]
    config, laps = configure(recipe, settings=settings, devices=ranks, accelerator="cpu", progress=False), []

    class Stopwatch(Callback):
        def on_train_batch_end(self, trainer, *_):
            laps.append((time.perf_counter(), int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())))
            join_ranks(torch.zeros(1, 3))  # as a fit's ranks agree on whether to stop

    with quiet_lightning():
        data = load_data(config.data.name, **config.data.options)
        model = build_model(config, data, pretrain(config, data))
        limits = {"max_steps": WARM_UP + batches, "limit_val_batches": 0}
        trainer = build_trainer(config.trainer, Stopwatch(), logger=False, **limits)
        trainer.fit(model, model.data_module(config.trainer.batch_size))
    seconds, sent = (end - start for start, end in zip(laps[WARM_UP - 1], laps[-1], strict=True))
    if trainer.is_global_zero:
        print(json.dumps([batches * config.trainer.batch_size * ranks / seconds, sent / batches / ranks]))


def rates(name, *jobs):
    """Run jobs of these sizes side by side."""
    how = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": subprocess.PIPE}
    started = [subprocess.Popen([sys.executable, __file__, "--measure", name, ranks], **how) for ranks in jobs]
    return [json.loads(each.communicate()[0].splitlines()[-1]) for each in started]


def main(*names):
    for name in names or WORK:
        (one, _), (two, sent) = *rates(name, "1"), *rates(name, "2")
        ceiling = sum(rate for rate, _ in rates(name, "1", "1")) / one
        # In a ring, each of n ranks sends 2 (n - 1) / n times what each of two does.
        waits = {n: 2 * (n - 1) / n * sent / speed + COLLECTIVES * delay for n, (speed, delay) in CLUSTERS.items()}
        projected = ", ".join(f"{STEP / (STEP + wait):.0%} on {n}" for n, wait in waits.items())
        speeds = f"{one:,.0f} and {two:,.0f} examples a second, {two / one:.2f}x (unjoined, {ceiling:.2f}x)"
        print(f"{name}: {speeds}; {sent / 1e6:.2f} MB a step; projected {projected}", flush=True)


if __name__ == "__main__":
    measure(sys.argv[2], int(sys.argv[3])) if sys.argv[1:2] == ["--measure"] else main(*sys.argv[1:])
