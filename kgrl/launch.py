"""How this process was started: alone, by Lightning, by torchrun or by srun. This module imports no torch."""

import os
import sys
import threading
import time
from typing import Literal

from kgrl.errors import UserError

_STARTER = "KGRL_STARTED_BY"


def launcher() -> Literal["torchrun", "srun"] | None:
    """What started all the ranks, if not Lightning. A SLURM job of one task starts its own, as on any machine."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return "torchrun"
    shell = "SLURM_PTY_PORT" in os.environ  # as in `srun --pty bash`, where only one task takes commands
    return "srun" if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and not shell else None


def is_first_rank() -> bool:
    """Whether this is rank 0, before there is a Trainer to ask."""
    names = {"torchrun": ["RANK"], "srun": ["SLURM_PROCID"], None: ["LOCAL_RANK", "NODE_RANK"]}[launcher()]
    return not any(int(os.environ.get(name, 0)) for name in names)


def settle_node(num_nodes: int) -> None:
    """Work on one node is not put off by a NODE_RANK that a job on several has left in the shell."""
    if num_nodes == 1:
        os.environ.pop("NODE_RANK", None)


def layout(devices: int | None = None, num_nodes: int | None = None) -> dict[str, int]:
    """The numbers that are given, or those of the launcher, with which they must agree."""
    given = {key: value for key, value in {"devices": devices, "num_nodes": num_nodes}.items() if value is not None}
    if (by := launcher()) is None:
        return given
    if by == "torchrun":
        each = int(os.environ["LOCAL_WORLD_SIZE"])
        found = {"devices": each, "num_nodes": int(os.environ["GROUP_WORLD_SIZE"])}
    else:
        each = int(os.environ.get("SLURM_NTASKS_PER_NODE", 0))
        found = {"devices": each, "num_nodes": int(os.environ["SLURM_NNODES"])}
        if each * found["num_nodes"] != int(os.environ["SLURM_STEP_NUM_TASKS"]):
            raise UserError("Give SLURM --nodes and --ntasks-per-node, with one task for each device.")
    for key, value in given.items():
        if value != found[key]:
            raise UserError(f"{by} started {found[key]} for --{key.replace('_', '-')}, and this asks for {value}.")
    return found


def die_with_first_rank() -> None:
    """Call this before Lightning starts the other ranks. It ends the job if one of them dies, and this the reverse."""
    if not int(os.environ.get("LOCAL_RANK", 0)):
        os.environ[_STARTER] = str(os.getpid())
    elif _STARTER in os.environ:
        threading.Thread(target=_watch, args=(int(os.environ.pop(_STARTER)),), daemon=True).start()


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def abandon_job(status: int) -> None:
    """If this is one of several ranks, exit at once. NCCL's orderly shutdown would wait for the others, for ever."""
    if "kgrl.ranks" in sys.modules and sys.modules["kgrl.ranks"].count_ranks() > 1:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
