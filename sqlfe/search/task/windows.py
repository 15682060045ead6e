"""Windows before the cutoff: the user's, or round lengths that suit the data's own time scale."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from sqlfe.durations import Duration, parse_duration
from sqlfe.errors import TaskError
from sqlfe.formula.nodes import Column, Cutoff, Node, call

ROUND_DAYS = (
    *(minutes / 1440 for minutes in (1, 5, 15, 60, 180, 360, 720)),
    *(1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1825, 3650),
)
# For weekly cutoffs: every window then holds each weekday equally often, and ends where another began.
ROUND_WEEKS = (*(days for days in ROUND_DAYS if days <= 14), 28, 56, 91, 182, 364, 728, 1820, 3640)
# A window that holds a row for less than this share of the examples is nearly always empty.
_FILLED = 0.02
_CALENDAR = re.compile(r"([0-9]{1,4}) *(mo|months?|y|years?)")


class Window(NamedTuple):
    """A fixed number of days, or whole calendar `months` of about that length."""

    days: float
    months: int = 0

    @classmethod
    def parse(cls, length: Duration) -> "Window":
        """
        >>> Window.parse("36h"), Window.parse("1 year").months
        (Window(days=1.5, months=0), 12)
        """
        if calendar := _CALENDAR.fullmatch(str(length).strip().lower()):
            months = int(calendar[1]) * (12 if calendar[2][0] == "y" else 1)
            window = cls(months * 30.4375, months)
        else:
            window = cls(parse_duration(length) / timedelta(days=1))
        if not window.days:
            raise TaskError(f"The window {length!r} must be longer than zero.")
        return window

    def test(self, clock: Column) -> Node:
        if self.months:
            return call("WithinMonths", clock, Cutoff(), self.months)
        return call("Within", call("Age", clock, Cutoff()), self.days)


def given_windows(lengths: Sequence[Duration]) -> list[Window]:
    listed = [lengths] if isinstance(lengths, str | timedelta) else lengths
    if len(listed) > 100:
        raise TaskError(f"Give at most 100 windows, not {len(listed)}.")
    return sorted(set(map(Window.parse, listed)))


def fitting_windows(ages: np.ndarray, examples: int, lengths: Sequence[float] = ROUND_DAYS) -> list[Window]:
    """From a sample of rows' ages: windows that hold rows for a fair share of examples, yet not all rows."""
    held = np.searchsorted(np.sort(ages), lengths, side="right")
    windows, before = [], 0
    for days, rows in zip(lengths, held, strict=True):
        if rows >= _FILLED * min(examples, len(ages)) and before < rows < len(ages):
            windows.append(Window(days))
            before = rows
    return windows
