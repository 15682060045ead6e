"""Results that are kept while there is room."""

from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

from cachetools import LRUCache

Kept = TypeVar("Kept")


class Recent(Generic[Kept]):
    """Holds the `count` that were used last. Threads may share it."""

    def __init__(self, count: int) -> None:
        self._kept, self._lock = LRUCache[Hashable, Kept](count), Lock()

    def __contains__(self, key: object) -> bool:
        return key in self._kept

    def get(self, key: Hashable) -> Kept | None:
        with self._lock:
            return self._kept.get(key)

    def put(self, key: Hashable, value: Kept) -> Kept:
        with self._lock:
            self._kept[key] = value
        return value
