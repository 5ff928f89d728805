"""SIGTERM and Ctrl-C. Lightning's own handler exits with status 0, saves nothing, and can stall the other ranks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback


class Interrupted(SystemExit):
    def __init__(self, number: int, on_all_ranks: bool = False) -> None:
        super().__init__(128 + number)
        self.on_all_ranks = on_all_ranks


@contextmanager
def handling(handler: Any) -> Iterator[None]:
    previous = {number: _install(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, each in previous.items():
            _install(number, each)


def interrupt(number: int, _: object = None) -> None:
    raise Interrupted(number)


class KeepHandler(Callback):
    """Puts back the handler of SIGTERM that Lightning replaces as it starts each loop."""

    def setup(self, *_: Any, **__: Any) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any) -> None:
        _install(signal.SIGTERM, self.handler)

    def on_validation_start(self, *_: Any) -> None:
        self.on_train_start()

    def on_test_start(self, *_: Any) -> None:
        self.on_train_start()


def _install(number: int, handler: Any) -> Any:
    if threading.current_thread() is threading.main_thread() and handler is not None:  # Python allows no other
        return signal.signal(number, handler)
    return None
