"""The errors a user's mistake can raise. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class SqlfeError(Exception):
    """Base of every error that sqlfe raises on purpose."""


class SourceError(SqlfeError):
    """A database or file cannot be read, or can be read in more than one way."""


class SchemaError(SqlfeError):
    """A table, column, key or link is unknown or contradicts the data."""


class TaskError(SqlfeError):
    """The target, the cutoff or a setting cannot be used."""


class FormulaError(SqlfeError):
    """A formula is ill-typed, or a dialect cannot express it."""


class FormatError(SqlfeError):
    """A saved feature set or a configuration file is damaged or too new."""


class LimitError(SqlfeError):
    """A stated limit of size or nesting is passed."""


class EngineError(SqlfeError):
    """The database refused a query, or ran out of memory or disk."""


class OutOfRoomError(EngineError):
    """The work does not fit in memory, or its spill files do not fit on the disk."""


class OutputError(SqlfeError):
    """A result cannot be written, or would overwrite something."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known one, or else a few of them.

    >>> suggest("Custmers", ["customers", "orders"])
    "Did you mean 'customers'?"
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    shown = ", ".join(map(repr, list(by_folded.values())[:12]))
    return f"Choose from: {shown}{', ...' if len(by_folded) > 12 else '.'}" if shown else "There are none."
