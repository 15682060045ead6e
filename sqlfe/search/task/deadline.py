"""Keeping a search within its time budget."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlfe.engines.base import Engine
from sqlfe.errors import EngineError

# The stages leave this share of the budget, but at most these seconds, for selecting and scoring.
_RESERVE_SHARE = 0.25
_MOST_RESERVED = 5.0
# A query gets this many seconds to end by itself before it is interrupted.
_GRACE = 0.3


class Deadline:
    """Says when the stages must stop, and remembers whether one did."""

    def __init__(self, budget: float | None = None) -> None:
        self._end = math.inf if budget is None else time.monotonic() + budget
        self._reserve = min(_RESERVE_SHARE * (budget or 0), _MOST_RESERVED)
        self._overdue = threading.Event()
        self.stopped_early = False

    def left(self) -> float:
        """Seconds until the whole budget is spent."""
        return self._end - time.monotonic()

    def is_up(self) -> bool:
        self.stopped_early |= self.left() <= self._reserve
        return self.stopped_early

    def allows(self, seconds: float) -> bool:
        """Whether a step of this length still fits. To leave it out is to stop early."""
        fits = seconds <= self.left()
        self.stopped_early |= not fits
        return fits

    @contextmanager
    def enforced(self, engine: Engine, *, searching: bool) -> Iterator[None]:
        """A block that is abandoned if one of its queries outlasts the stages' time, or else the budget."""
        if self._end == math.inf:
            yield
            return
        done = threading.Event()
        self._overdue.clear()

        def watch() -> None:
            wait = self.left() - (self._reserve if searching else 0)
            while not done.wait(min(max(wait, 0) + _GRACE, threading.TIMEOUT_MAX)):
                wait = 0
                self._overdue.set()
                engine.interrupt()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            with self.interruptible():
                yield
        finally:
            done.set()
            watcher.join()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """A block that ends quietly if one of its queries is interrupted for lack of time."""
        try:
            yield
        except EngineError:
            if not self._overdue.is_set():
                raise
            self.stopped_early = True
