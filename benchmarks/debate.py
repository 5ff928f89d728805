"""Times debate training and scoring, against the reference implementation's figures.

    python benchmarks/debate.py debate-r2d2-wn18rr-paper     # a recipe: untrained agents
    python benchmarks/debate.py runs/debate-r2d2-wn18rr      # a run: its trained agents
    python benchmarks/debate.py RUN cuda                     # on a card

Run it on an idle machine. The ratios hold only for the released sizes, on the machine in docs/results.md.
"""

import resource
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import torch
from lightning.pytorch import Callback

import kgrl
from kgrl.models.debate.module import Debate
from kgrl.runs.config import TrainerOptions
from kgrl.runs.request import configure
from kgrl.runs.trainer import build_trainer, quiet_lightning

# m-hildebrandt/R2D2: seconds for a judge batch plus an agent batch, and facts scored a second.
REFERENCE = {"r2d2-wn18rr": (18.8, 17.7), "r2d2-fb15k-237": (18.3, 17.9)}
BLOCK, BLOCKS, FACTS = 10, 7, 2000


class Stopwatch(Callback):
    """From the end of one batch to the end of the next, so that loading and Lightning's overhead count."""

    def __init__(self):
        self.seconds, self.last = defaultdict(list), time.perf_counter()

    def on_train_batch_end(self, trainer, model, *_):
        now = time.perf_counter()
        self.seconds[model.phase].append(now - self.last)
        self.last = now


def main(source, accelerator="cpu"):
    run = kgrl.load(source) if Path(source).is_dir() else None
    config = run.config if run else configure(source)
    data = run.data if run else kgrl.load_data(config.data.name, **config.data.options)
    torch.manual_seed(0)
    model = Debate(data, config.model.options | {"block": BLOCK, "judge_blocks": 1, "switch": None})
    if run:
        model.load_state_dict(run.model.state_dict())

    facts = data.valid.facts[torch.randperm(len(data.valid.facts))[:FACTS]].to(accelerator)
    graph = data.graph.to(facts.device)
    with torch.inference_mode():
        model.to(accelerator).score(facts[:100], graph)
        start = time.perf_counter()
        model.score(facts, graph).cpu()
        rate = len(facts) / (time.perf_counter() - start)

    watch, options = Stopwatch(), TrainerOptions(accelerator=accelerator, progress=False)
    with quiet_lightning():
        trainer = build_trainer(options, watch, logger=False, max_steps=BLOCK * BLOCKS, limit_val_batches=0)
        trainer.fit(model, model.data_module(config.trainer.batch_size))
    judge, agents = median(watch.seconds["judge"]), median(watch.seconds["agents"])

    print(f"judge batch {judge:.3f} s + agent batch {agents:.3f} s = {judge + agents:.3f} s")
    print(f"{rate:.0f} facts scored a second, at {model.options.test_rollouts} rollouts")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    if config.data.name in REFERENCE and accelerator == "cpu":
        seconds, scored = REFERENCE[config.data.name]
        print(f"against the reference: training {seconds / (judge + agents):.0f}x, scoring {rate / scored:.0f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
