"""Times the training of one AttnPath agent at the paper's sizes on FB15k-237, against MultiHopKG's figure.

    python benchmarks/attnpath.py [cuda]

Run it on an idle machine. The ratio holds only for the machine in docs/results.md.
"""

import sys
import time
from dataclasses import replace

from lightning.pytorch import Callback

import kgrl
from kgrl.runs.config import TrainerOptions
from kgrl.runs.loading import build_model
from kgrl.runs.request import configure
from kgrl.runs.trainer import build_trainer, quiet_lightning

REFERENCE = 1211  # salesforce/MultiHopKG: walk steps trained a second, in batches of 2,560 walks of 3 steps
SHAPES = [(2560, 3, 12), (100, 50, 6), (12, 50, 12)]  # episodes in a batch, their most steps, and batches
WARM_UP = 2


class Stopwatch(Callback):
    def __init__(self):
        self.laps = []

    def on_train_batch_end(self, trainer, model, *_):
        self.laps.append((model.training_figures()["steps"], time.perf_counter()))


def main(accelerator="cpu"):
    data = kgrl.load_data("deeppath-fb15k-237")
    data = replace(data, tasks=(data.relations.find("/people/person/nationality"),))
    for episodes, steps, batches in SHAPES:
        settings = {"model.steps": steps, "model.episodes": episodes * batches}
        model = build_model(configure("attnpath-deeppath-fb15k-237-paper", settings=settings), data)
        watch, options = Stopwatch(), TrainerOptions(accelerator=accelerator, progress=False)
        with quiet_lightning():
            trainer = build_trainer(options, watch, logger=False, max_epochs=1, limit_val_batches=0)
            trainer.fit(model, model.data_module(episodes))
        (first, start), (last, end) = watch.laps[WARM_UP - 1], watch.laps[-1]
        rate = (last - first) / (end - start)
        print(f"{episodes} episodes of up to {steps} steps: {rate:,.0f} steps a second, {rate / REFERENCE:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
