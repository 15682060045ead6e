"""Keeping Python's cycle collector from rereading every library's objects while SQL is built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 30_000


@contextmanager
def seldom_collected() -> Iterator[None]:
    """A block whose syntax trees die young. By default they would set off a full collection every second."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], _YOUNG_OBJECTS))
    try:
        yield
    finally:
        gc.set_threshold(*before)
