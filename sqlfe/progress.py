"""How long work tells whoever is watching where it stands."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape

# Takes a stage, the share of it that is done, and the time it has left in words.
Draw = Callable[[str, float, str], None]

_REDRAW_SECONDS = 0.1
# Before this much of a stage has been seen, its pace says little.
_SETTLING_SECONDS, _SETTLING_SHARE = 1.0, 0.03


class _Meter:
    """Times each stage, and spares the display more updates than anyone could see."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw
        self._stage = ""
        self._started = self._drawn = 0.0

    def advance(self, stage: str, done: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._started = stage, now
        elif now - self._drawn < _REDRAW_SECONDS:
            return
        self._drawn = now
        self._draw(stage, done, time_left(now - self._started, done))


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


def advance(stage: str, done: float) -> None:
    """Say that `stage` has done this share of its work, from 0 to 1."""
    if meter := _meter.get():
        meter.advance(stage, done)


@contextmanager
def shown() -> Iterator[None]:
    """Draw a bar with the stage and time left on a terminal or in a notebook. Quiet in a pipe."""
    in_notebook = _in_notebook()
    if _meter.get() or not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield
        return
    with _notebook_bar() if in_notebook else _terminal_bar() as draw:
        token = _meter.set(_Meter(draw))
        try:
            yield
        finally:
            _meter.reset(token)


def time_left(elapsed: float, done: float) -> str:
    """What remains at the pace so far, or nothing while it is too early to tell.

    >>> time_left(10, 0.25), time_left(120, 0.25), time_left(10, 0)
    ('30 s left', '6 min left', '')
    """
    if elapsed < _SETTLING_SECONDS or not _SETTLING_SHARE <= done < 1:
        return ""
    seconds = elapsed * (1 - done) / done
    return f"{max(seconds, 1):.0f} s left" if seconds < 100 else f"{seconds / 60:.0f} min left"


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _terminal_bar() -> Iterator[Draw]:
    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.spinner import Spinner
    from rich.table import Table
    from rich.text import Text

    spinner, started = Spinner("dots", style="cyan"), time.monotonic()
    standing = "", 0.0, ""

    def draw(stage: str, done: float, left: str) -> None:
        nonlocal standing
        standing = stage, done, left

    def line() -> RenderableType:
        stage, done, left = standing
        minutes, seconds = divmod(int(time.monotonic() - started), 60)
        bar = ProgressBar(1, done, 24, pulse=not done, complete_style="cyan", pulse_style="cyan")
        cells = Table.grid(padding=(0, 1))
        cells.add_row(spinner, Text(f"{stage:22}"), bar, Text(f"{minutes}:{seconds:02}", "dim"), Text(left))
        return cells

    with Live(console=Console(stderr=True), get_renderable=line, transient=True, refresh_per_second=8):
        yield draw


@contextmanager
def _notebook_bar() -> Iterator[Draw]:
    """Plain display updates, which unlike Rich's live output need no widgets installed."""
    from IPython.display import display

    cell = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(stage: str, done: float, left: str) -> None:
        bar = f'<progress value="{done:.3f}"></progress>' if done else "<progress></progress>"
        views = {"text/html": f"{bar} {escape(stage)} {left}", "text/plain": f"{stage} {done:.0%} {left}"}
        cell.update(views, raw=True)

    try:
        yield draw
    finally:
        cell.update({"text/plain": ""}, raw=True)
