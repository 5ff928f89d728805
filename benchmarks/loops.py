"""Times a run's preparation and its training batch, beside the least that this machine could take for the batch.

    python benchmarks/loops.py RUN

The floor is the batch's matrix products at the machine's best rate, plus one pass of Adam over the weights at the
speed of a copy. It leaves out the search of the graph, which no arithmetic bounds.
"""

import sys
import time

import torch
from lightning.pytorch import Callback
from timing import seconds_for, show
from torch.utils.flop_counter import FlopCounterMode

import kgrl
from kgrl.models.layers import linear
from kgrl.runs.trainer import build_trainer, quiet_lightning

WARM_UP, TIMED, COUNTED = 4, 24, 4  # batches
PASSES = 7  # Adam reads four tables and writes three


class Stopwatch(Callback):
    def __init__(self):
        self.laps, self.counter = [], FlopCounterMode(display=False)

    def on_train_batch_end(self, trainer, *_):
        self.laps.append(time.perf_counter())
        if len(self.laps) == WARM_UP + TIMED:
            self.counter.__enter__()
        elif len(self.laps) == WARM_UP + TIMED + COUNTED:
            self.counter.__exit__(None, None, None)
            trainer.should_stop = True


def limits():
    """Operations and bytes a second."""
    x, source, copy = torch.randn(2048, 2048), torch.ones(2**26), torch.zeros(2**26)
    product, copying = (min(seconds_for(*work) for _ in range(5)) for work in ((linear, x, x), (copy.copy_, source)))
    return 2 * 2048**3 / product, 2 * source.nbytes / copying


def main(path):
    run, watch = kgrl.load(path), Stopwatch()
    model, options = run.model.train(), run.config.trainer.model_copy(update={"progress": False})
    show(path, "Python: prepare", seconds_for(model.prepare))
    with quiet_lightning():
        trainer = build_trainer(options, watch, logger=False, max_epochs=-1, limit_val_batches=0)
        trainer.fit(model, model.data_module(options.batch_size))
    show(path, "Python: a training batch", (watch.laps[WARM_UP + TIMED - 1] - watch.laps[WARM_UP - 1]) / TIMED)
    operations, bandwidth = limits()
    weights = sum(each.nbytes for optimizer in trainer.optimizers for each in optimizer.state)
    show(path, "  its floor", watch.counter.get_total_flops() / COUNTED / operations + PASSES * weights / bandwidth)


if __name__ == "__main__":
    main(*sys.argv[1:])
