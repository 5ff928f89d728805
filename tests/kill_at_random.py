"""Forks a fit of the recipe, kills it at a random moment, and goes on from whatever it left, again and again."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import torch

import kgrl
import kgrl.runs.fitting

recipe, kills = sys.argv[1], int(sys.argv[2])
torch.set_num_threads(1)  # a pool of threads does not survive a fork
os.environ["KGRL_CACHE"] = "warm"
kgrl.fit(recipe, out="warm-up", max_batches=1)
started, os.environ["KGRL_CACHE"] = time.monotonic(), "whole-cache"
kgrl.fit(recipe, out="whole")
seconds, draw, number = time.monotonic() - started, random.Random(0), 0

while True:
    run, os.environ["KGRL_CACHE"] = Path(f"killed{number}"), f"cache{number}"
    if not (child := os.fork()):
        kgrl.fit(resume=run) if (run / "config.yaml").exists() else kgrl.fit(recipe, out=run)
        os._exit(0)
    if kills:
        time.sleep(draw.random() * seconds / 2)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    for checkpoint in run.glob("checkpoints/*.ckpt"):
        kgrl.load(run, checkpoint.stem)
    if not status and not kills:
        break
    kills, number = kills - bool(status), number + (not status)
