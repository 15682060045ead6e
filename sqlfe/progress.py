"""How long work tells whoever is watching where it stands."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def advance(stage: str, done: float) -> None:
    """Say that `stage` has done this share of its work, from 0 to 1."""
    if listener := _listener.get():
        listener(stage, done)


@contextmanager
def shown() -> Iterator[None]:
    """Draw a bar with the stage and time left on a terminal or in a notebook. Quiet in a pipe."""
    if _listener.get() or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    with Progress(console=Console(stderr=True), transient=True) as bar:
        stages: dict[str, TaskID] = {}

        def draw(stage: str, done: float) -> None:
            if stage not in stages:
                for earlier in stages.values():
                    bar.update(earlier, completed=1)
                stages[stage] = bar.add_task(stage, total=1)
            bar.update(stages[stage], completed=done)

        token = _listener.set(draw)
        try:
            yield
        finally:
            _listener.reset(token)
