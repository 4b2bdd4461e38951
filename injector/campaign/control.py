"""Telling a running campaign what to do, through a file beside its results."""

import fcntl
import time
from collections.abc import Callable
from contextlib import closing, suppress
from enum import StrEnum
from pathlib import Path

from injector.results.file import Results
from tracer.errors import BadInput
from tracer.files import PathName, replacing

_POLL_SECONDS = 0.1


class Order(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    SKIP = "skip"  # the current experiment
    ABORT = "abort"


def _order_file(results: PathName) -> Path:
    return Path(f"{Path(results).resolve()}-order")


def give_order(results: PathName, order: Order) -> None:
    """The campaign that is writing `results` obeys at once, and keeps every stored trial."""
    with closing(Results(results)), open(results, "rb") as lock:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            raise BadInput(f"no campaign is writing {results}")
        with replacing(_order_file(results)) as file:
            file.write(order.encode())


class Control:
    def __init__(self, results: PathName) -> None:
        self._file = _order_file(results)
        self.close()

    def close(self) -> None:
        self._file.unlink(missing_ok=True)

    def _order(self) -> Order:
        try:
            return Order(self._file.read_text())
        except FileNotFoundError:
            return Order.RESUME

    def obey(self, notify: Callable[[Order], None]) -> Order | None:
        """Wait out a pause, telling `notify` as it starts and ends. Returns SKIP or ABORT, once, if so ordered."""
        if self._order() == Order.PAUSE:
            notify(Order.PAUSE)
            while self._order() == Order.PAUSE:
                time.sleep(_POLL_SECONDS)
            notify(Order.RESUME)
        if (order := self._order()) in (Order.SKIP, Order.ABORT):
            self.close()
            return order
        return None
