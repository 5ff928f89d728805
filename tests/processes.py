"""Starting kgrl in processes of its own."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent
SPY, BIN = ["--plugin", TESTS / "spy.py"], Path(sys.executable).parent


def start(*command, cwd=None, **environment):
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | {key: str(value) for key, value in environment.items()}
    return subprocess.Popen(
        list(map(str, command)), cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=400)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(outputs)
    return outputs
