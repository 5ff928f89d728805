"""Times a trained VRN run on MetaQA's 3-hop questions, against TransferNet's figures.

    python benchmarks/vrn.py RUN [cuda]

Training goes on from the run's weights, which are not changed on disk. Answering is `ask_many`, from text to chains
of named facts. Run it on an idle machine. The ratios hold only for the machine in docs/results.md.
"""

import resource
import sys
import time
from dataclasses import replace

from lightning.pytorch import Callback

import kgrl
from kgrl.runs.config import TrainerOptions
from kgrl.runs.trainer import build_trainer, quiet_lightning

TRAINED, ANSWERED = 63, 160  # shijx12/TransferNet: questions a second, in batches of 128
BATCH, WARM_UP, BATCHES, ASKED = 128, 4, 24, 2560


class Stopwatch(Callback):
    def __init__(self):
        self.laps = []

    def on_train_batch_end(self, *_):
        self.laps.append(time.perf_counter())


def three_hops(questions):
    return [question for question in questions if "3-hop" in question.file]


def main(path, accelerator="cpu"):
    run = kgrl.load(path)
    model, questions = run.model.to(accelerator), run.data.questions
    texts = [question.text for question in three_hops(questions.test)]
    run.ask_many(texts[-BATCH:])
    start = time.perf_counter()
    run.ask_many(texts[:: len(texts) // ASKED][:ASKED])
    rate = ASKED / (time.perf_counter() - start)
    print(f"answered: {rate:,.0f} questions a second, {rate / ANSWERED:.1f}x")

    model.questions, model.batches = replace(questions, train=three_hops(questions.train)), model.earliest_stop()
    start = time.perf_counter()
    model.prepare()
    print(f"prepared, once for all epochs: {len(model.questions.train) / (time.perf_counter() - start):,.0f} a second")
    watch, options = Stopwatch(), TrainerOptions(accelerator=accelerator, progress=False)
    with quiet_lightning():
        trainer = build_trainer(options, watch, logger=False, max_steps=WARM_UP + BATCHES, limit_val_batches=0)
        trainer.fit(model.train(), model.data_module(BATCH))
    rate = BATCH * BATCHES / (watch.laps[-1] - watch.laps[WARM_UP - 1])
    print(f"trained: {rate:,.0f} questions a second, {rate / TRAINED:.1f}x")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
