"""The sizes of held-out splits, and how questions are dealt to them."""

import hashlib
import logging
from collections.abc import Callable
from typing import TypeVar

from kgrl.errors import UserError

HELD_OUT_SHARE = 0.1
HELD_OUT_AT_MOST = 10_000
FEW = 20
"""The scores of a smaller split mean little."""

Asked = TypeVar("Asked")

log = logging.getLogger(__name__)


def split_by_wording(
    pool: list[Asked], valid: list[Asked], test: list[Asked], wording: Callable[[Asked], str], seed: int
) -> tuple[list[Asked], list[Asked], list[Asked]]:
    """Training, validation and test questions that share no wording. An empty split is filled from the pool."""

    def without(questions: list[Asked], later: set[str], split: str) -> list[Asked]:
        kept = [question for question in questions if wording(question) not in later] if later else questions
        if dropped := len(questions) - len(kept):
            log.warning("%d %s question(s) are also in a later split, and are left out of %s.", dropped, split, split)
        return kept

    tested = set(map(wording, test))
    valid = without(valid, tested, "validation")
    by_wording: dict[str, list[Asked]] = {}
    for question in without(pool, tested | set(map(wording, valid)), "training"):
        by_wording.setdefault(wording(question), []).append(question)
    groups = [by_wording[key] for key in sorted(by_wording, key=shuffler(seed, "split"))]

    size = min(max(round(HELD_OUT_SHARE * len(groups)), 1), HELD_OUT_AT_MOST)
    for name, split in (("validation", valid), ("test", test)):
        if not split:
            split += [question for group in groups[:size] for question in group]
            groups = groups[size:]
        if not groups:
            raise UserError("There are too few questions. Training, validation and test each need different ones.")
        if len(split) < FEW:
            log.warning("The %s split has only %d questions, so its scores mean little.", name, len(split))
    return [question for group in groups for question in group], valid, test


def shuffler(seed: int, purpose: str) -> Callable[[str], bytes]:
    """A sort key that puts texts in an order which the seed decides."""
    return lambda text: hashlib.sha256(f"{seed} {purpose} {text}".encode()).digest()
