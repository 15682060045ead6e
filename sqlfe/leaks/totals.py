"""The plain totals of related rows that a column might be holding, at the export and at the cutoff."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from sqlfe.compiler.syntax import Sql, column, fill, literal
from sqlfe.leaks.activity import DAY, Activity
from sqlfe.schema import Field, Role
from sqlfe.warehouse.samples import Sample

# How many of a related table's numbers and categories are summed up, and the most values of such a category.
_NUMBERS, _CATEGORIES, _VALUES = 24, 6, 8
_COUNT = "COUNT(CASE WHEN $x = $value THEN 1 END)"
_ON_ITS_SCALE = {"largest": "MAX($x)", "smallest": "MIN($x)", "last": "ARG_MAX($x, $day)"}
# A mean or an extreme of some values spreads at least this much of what they do.
_LEAST_SPREAD = 0.02
# The days over which a count of recent rows is usually kept.
_WINDOWS = (30, 90, 365)


class Total(NamedTuple):
    """A value for each owner, and the `variance` that its rows give it if they are independent.

    A sum is 0 over no rows. A ratio is a sum divided by a time or a count. The rest pick a time, or a value
    `of` one column. A sum and its ratios name the column that it `adds` up.
    """

    words: str
    kind: Literal["sum", "ratio", "pick"]
    values: np.ndarray
    variance: np.ndarray | None = None
    of: Field | None = None
    adds: Field | None = None


class Totals:
    """Those that the owner's `columns` could hold. Owners have existed since their `start`."""

    def __init__(
        self, activity: Activity, columns: Sequence[Field], start: np.ndarray, *, with_sums: bool
    ) -> None:
        self.activity, self.start, self._with_sums = activity, start, with_sums
        table = activity.table
        self._related = activity.case.wh.sample(table.name)
        unusable = (activity.case.clock(table), *activity.branch.other)
        usable = [field for field in table.fields if field.name not in unusable]
        read = [f for f in usable if f.role is Role.NUMBER][:_NUMBERS]
        categories = [f for f in usable if f.role is Role.CATEGORY and not f.storage.is_number][:_CATEGORIES]
        # Counting what all of a row's siblings share would only tell its own value.
        if table is activity.owner:
            categories = [
                f for f in categories if not activity.case.is_shared(table, activity.branch.other, f)
            ]
        read += categories
        self._alike = {c.name: [other for other in read if self._is_alike(c, other)] for c in columns}
        self._compared = [field for field in read if any(field in each for each in self._alike.values())]
        self._read = read if with_sums else self._compared

    def alike(self, field: Field) -> list[Field]:
        """The related columns of which the owner's `field` could be a mean, an extreme or the last value."""
        return self._alike[field.name]

    @cached_property
    def at_export(self) -> list[Total]:
        return list(self._listed(self._whole, self.activity.case.end))

    @cached_property
    def at_cutoff(self) -> list[Total]:
        """In the same order."""
        return list(self._listed(self._before, self.activity.edges))

    def varies(self, field: Field) -> np.ndarray:
        """1 for each owner whose rows differ in the column."""
        return self._whole[self._name("varies", field)]

    def latest(self, field: Field, *, before: bool) -> np.ndarray:
        """Each owner's last value of a category, or None."""
        return (self._before if before else self._whole).objects(self._name("last", field))

    def _is_alike(self, field: Field, other: Field) -> bool:
        if field.role is not other.role:
            return False
        own, related = self.activity.owners, self._related
        if field.role is not Role.NUMBER:
            return not field.storage.is_number and own.usual(field.name) in related.labels(other.name)
        ours, theirs = own.spread(field.name), related.spread(other.name)
        # An owner without rows may hold a 0 that no row has.
        is_within = theirs.least <= ours.upper_quartile <= theirs.greatest
        return is_within and ours.width > 0 and ours.width >= _LEAST_SPREAD * theirs.width

    @cached_property
    def _whole(self) -> Sample:
        return self.activity.totals(self._aggregates(before=False), self._read, before=False)

    @cached_property
    def _before(self) -> Sample:
        return self.activity.totals(self._aggregates(before=True), self._read, before=True)

    def _name(self, what: object, field: Field) -> str:
        return f"{what}_{self._read.index(field)}"

    def _values(self, field: Field) -> list[str]:
        """Those of a category that are counted one by one."""
        labels = self._related.labels(field.name)
        return labels if self._with_sums and len(labels) <= _VALUES else []

    def _aggregates(self, *, before: bool) -> dict[str, Sql]:
        named = {"rows": fill("COUNT(*)"), "last": fill("MAX($day)", day=DAY)}
        for days in _WINDOWS if self._with_sums else ():
            named[f"recent{days}"] = self.activity.recent(days, before=before)
        for position, field in enumerate(self._read):
            x, templates = column(f"x{position}", "activity"), {}
            if field.role is Role.NUMBER:
                templates = {"count": "COUNT($x)", "sum": "SUM($x)", "squares": "SUM($x * $x)"}
            if field in self._compared:
                templates |= _ON_ITS_SCALE if field.role is Role.NUMBER else {"last": _ON_ITS_SCALE["last"]}
                templates["varies"] = "MIN($x) < MAX($x)"
            named |= {self._name(what, field): fill(sql, x=x, day=DAY) for what, sql in templates.items()}
            for place, value in enumerate(self._values(field)):
                named[self._name(f"value{place}", field)] = fill(_COUNT, x=x, value=literal(value))
        return named

    def _listed(self, found: Sample, now: float | np.ndarray) -> Iterator[Total]:
        name, rows = self.activity.table.name, np.nan_to_num(found["rows"])
        days = np.where(now > self.start + 1, now - self.start, np.nan)

        def sums(words: str, total: np.ndarray, squares: np.ndarray, adds: Field | None) -> Iterator[Total]:
            total, squares = np.nan_to_num(total), np.nan_to_num(squares)
            yield Total(words, "sum", total, squares, adds=adds)
            yield Total(f"{words} for each day", "ratio", total / days, squares / days**2, adds=adds)

        if self._with_sums:
            yield from sums(f"the number of {name}", rows, rows, None)
            yield Total(f"the time of the last of the {name}", "pick", found["last"] - now)
            yield Total(f"the time up to the last of the {name}", "pick", found["last"] - self.start)
            for recent in (np.nan_to_num(found[f"recent{window}"]) for window in _WINDOWS):
                yield Total(f"the number of recent {name}", "sum", recent, recent)
        for field in self._read:
            subject = f"{name}.{field.name}"
            for place, value in enumerate(self._values(field)):
                having = np.nan_to_num(found[self._name(f"value{place}", field)])
                words = f"{name} whose {field.name} is {value!r}"
                yield Total(f"the number of {words}", "sum", having, having)
                yield Total(f"the share of {words}", "ratio", *_mean(rows, having, having))
            if field.role is not Role.NUMBER:
                continue
            count, total, squares = (found[self._name(what, field)] for what in ("count", "sum", "squares"))
            if self._with_sums:
                yield from sums(f"the sum of {subject}", total, squares, field)
            is_compared = field in self._compared
            mean = _mean(count, total, squares)
            yield Total(
                f"the mean of {subject}", "ratio", *mean, of=field if is_compared else None, adds=field
            )
            if is_compared:
                for variance in (mean[1] * count, np.where(count > 1, mean[1] * (count - 1), 0 * count)):
                    yield Total(f"the spread of {subject}", "pick", variance, of=field)
            for what in _ON_ITS_SCALE if is_compared else ():
                yield Total(f"the {what} {subject}", "pick", found[self._name(what, field)], of=field)


def _mean(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With its variance, which one row cannot tell."""
    mean, several = total / np.where(count > 0, count, np.nan), np.where(count > 1, count, np.nan)
    return mean, np.maximum(squares / several - mean**2, 0) / (several - 1)
