"""Agreeing on one run folder when every rank runs the whole command."""

import os
from pathlib import Path

from kgrl.errors import UserError

_HANDED_ON = "KGRL_RUN_FOLDER"


def is_first_rank() -> bool:
    """Whether this is rank 0, as Lightning's launcher, torchrun and SLURM say it before there is a Trainer."""
    return not any(int(os.environ.get(name, 0)) for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID"))


def hand_on(folder: Path) -> None:
    """Tell the ranks that Lightning is about to start which folder rank 0 has made."""
    os.environ[_HANDED_ON] = str(folder)


def handed_on(out: str | Path | None) -> Path:
    if out is None and _HANDED_ON not in os.environ:
        raise UserError("Ranks that are started separately cannot agree on a run folder. Pass --out.")
    return Path(out or os.environ[_HANDED_ON])
