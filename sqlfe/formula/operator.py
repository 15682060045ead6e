"""What the catalogue says about one operator."""

import re
from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """The type of a formula's value."""

    NUMBER = "number"  # a finite double, or NULL
    CATEGORY = "category"  # text, or NULL
    TIME = "time"
    TEST = "test"
    KEY = "key"  # a column as it is stored, for joins


class Over(StrEnum):
    """What an operator's SQL runs over."""

    ROW = "row"
    ROWS = "rows"  # the related rows; `$row` is `*`
    TALLY = "tally"  # one row for each distinct `$x`, with its count `$n` (NULL for none)


SLOTS = ("x", "y", "z")


@dataclass(frozen=True)
class Operator:
    """One entry drives type checks, SQL in every dialect, wording, the docs and the tests.

    `takes` lists the kinds of operands x, y and z; None stands for a number or a category, the same
    throughout, and as `gives` for that same kind. With `variadic`, the last operand repeats, as `rest`.
    `sql` is a DuckDB template over `$x`; a dialect has its own where translation is not enough. `words`,
    `notation` and `slug` (its part of a name) are format strings over the operands and, for an aggregate,
    `rows`. `empty` is an aggregate's value when its SQL gives no row or NULL.
    `sql_on_codes` is a faster form for a tallied `$x` that is a DuckDB ENUM of under 65,536 values.

    An aggregate that can be `merged` from stretches of rows has a template over their totals: `$rows`; the
    `$count`, `$sum`, `$min`, `$max` and squared deviations (`$squares`) of x; with an age y, `$products` of
    deviations and `$y_squares`; with a fading weight y, the `$weighted` sum of x and its `$weights`.
    """

    name: str
    takes: tuple[Kind | None, ...]
    gives: Kind | None
    sql: str
    words: str
    notation: str | None = None
    slug: str | None = None
    over: Over = Over.ROW
    empty: float | None = None
    variadic: bool = False
    sql_on_codes: str | None = None
    merged: str | None = None

    @property
    def totals(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"\$(\w+)", self.merged or "")))

    @property
    def slots(self) -> tuple[str, ...]:
        fixed = len(self.takes) - self.variadic
        return (*SLOTS[:fixed], *(("rest",) if self.variadic else ()))
