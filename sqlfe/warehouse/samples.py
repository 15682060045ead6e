"""A bounded sample of a table as arrays. It is the same whatever the order of the rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sqlfe.compiler.forms import applied, form
from sqlfe.compiler.reading import as_text
from sqlfe.compiler.syntax import Sql, column, fill, literal, select
from sqlfe.engines.base import Engine
from sqlfe.formula.catalogue import operator_named
from sqlfe.schema import Storage
from sqlfe.traces.measures import commonest

# The newest hundredth of so many rows is still enough to test. A wide table gets fewer.
_ROWS = 20_000
_CELLS = 400_000
_LEAST_ROWS = 2_000
# Hashing more columns than these would cost more than reading them.
HASHED_COLUMNS = 5
_ORDER = "__sqlfe_order"
_DAYS = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
# Times further from 1970 than so many days stand for "never" or "always".
_FARTHEST_DAY = 340_000


class Spread(NamedTuple):
    """The `width` is that of the middle nine tenths."""

    least: float
    upper_quartile: float
    greatest: float
    width: float


class Sample:
    """Rows in a random order. A column is an array of doubles: times in days, categories as codes."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows
        self._columns: dict[str, tuple[np.ndarray, pa.Array | None]] = {}
        self._spreads: dict[str, Spread] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return self.rows.schema.get_field_index(name) >= 0

    def __getitem__(self, name: str) -> np.ndarray:
        return self._coded(name)[0]

    def value(self, name: str, code: float) -> float | str | None:
        """What a code of the column stands for."""
        labels = self._coded(name)[1]
        return None if np.isnan(code) else code if labels is None else labels[int(code)].as_py()

    def take(self, places: np.ndarray) -> "Sample":
        return Sample(self.rows.take(as_arrow(places)))

    def one_for_each(self, key: Sequence[str]) -> "Sample":
        """The first row with each value of the key."""
        keys, firsts = np.unique(self.keys(key), return_index=True)
        return self.take(np.sort(firsts[~np.isnan(keys)]))

    def objects(self, name: str) -> np.ndarray:
        """The values themselves, with None for NULL."""
        return np.array(self.rows[name].to_pylist(), object)

    def labels(self, name: str) -> list[Any]:
        """The values that a category takes, in the order of their codes."""
        labels = self._coded(name)[1]
        return [] if labels is None else list(labels.to_pylist())

    def spread(self, name: str) -> Spread:
        if name not in self._spreads:
            known = self[name][~np.isnan(self[name])]
            ends = np.quantile(known if len(known) else [np.nan], [0, 0.05, 0.75, 0.95, 1], method="lower")
            least, low, upper_quartile, high, greatest = map(float, ends)
            self._spreads[name] = Spread(least, upper_quartile, greatest, high - low)
        return self._spreads[name]

    def usual(self, name: str) -> float | str | None:
        """The commonest value that is not NULL."""
        known = self[name][~np.isnan(self[name])]
        return self.value(name, commonest(known)) if len(known) else None

    def keys(self, names: Sequence[str]) -> np.ndarray:
        """One code for each combination of these columns, and NaN where any is NULL."""
        # Doubles would merge large integers.
        codes, *others = (_doubles(self.rows[n].combine_chunks().dictionary_encode().indices) for n in names)
        for other in others:
            combined = codes * len(self) + other
            codes = np.where(np.isnan(combined), np.nan, np.unique(combined, return_inverse=True)[1])
        return codes

    def _coded(self, name: str) -> tuple[np.ndarray, pa.Array | None]:
        if name not in self._columns:
            self._columns[name] = self._code(name)
        return self._columns[name]

    def _code(self, name: str) -> tuple[np.ndarray, pa.Array | None]:
        values = self.rows[name].combine_chunks()
        if pa.types.is_date(values.type):
            values = values.cast(pa.int32())
            return _within(_doubles(values), _FARTHEST_DAY), None
        if pa.types.is_timestamp(values.type):
            return _within(_doubles(values.cast(pa.int64())) / _DAYS[values.type.unit], _FARTHEST_DAY), None
        is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
        if pa.types.is_null(values.type) or any(holds(values.type) for holds in is_number):
            return _within(_doubles(values), 1e100), None
        coded = values.dictionary_encode()
        return _doubles(coded.indices), coded.dictionary


# Arrow's own conversions import pandas, which takes longer than all the tests.
def as_arrow(numbers: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def _doubles(values: pa.Array) -> np.ndarray:
    doubles = np.full(len(values), np.nan)
    if values.null_count < len(values):
        is_known = np.from_dlpack(values.is_valid().cast(pa.uint8())).view(bool)
        doubles[is_known] = np.from_dlpack(values.drop_null().cast(pa.float64(), safe=False))
    return doubles


def _within(values: np.ndarray, bound: float) -> np.ndarray:
    return np.where(np.abs(values) < bound, values, np.nan)


def plain(name: str, storage: Storage, dialect: str, table: str | None = None) -> Sql:
    """A column in a type that comes back from Arrow unchanged."""
    stored = column(name, table)
    return as_text(stored, storage, dialect) if storage is Storage.LABEL else stored


def in_days(time: Sql, storage: Storage, dialect: str) -> Sql:
    moment = form("timestamp_tz" if storage is Storage.TIMESTAMP_TZ else "timestamp", dialect, x=time)
    return applied(operator_named("Days"), dialect, x=moment)


def one_in(every: int, values: Sequence[Sql], dialect: str) -> list[Sql]:
    """The condition that keeps about one in `every` of the distinct `values`."""
    mark = form("fingerprint", dialect, values=values)
    return [fill("$mark % $every = 0", mark=mark, every=literal(every))] if every > 1 else []


def drawn(engine: Engine, rows: Sql, by: Sequence[str], total: int, most: int) -> Sample:
    """About `most` of the `total` rows of a query, chosen and ordered by the columns `by`."""
    marks = [column(name) for name in by]
    order = {_ORDER: form("fingerprint", engine.dialect, values=marks)}
    query = select(order, rows, where=one_in(-(-total // most), marks, engine.dialect), first=[fill("*")])
    if total > 2 * most:  # Rows that agree on `by` are drawn together, and there may be very many.
        query = select({}, query, first=[fill("*")], order=[column(_ORDER)], limit=2 * most)
    found = engine.fetch(query)
    return Sample(found.sort_by(_ORDER).drop_columns(_ORDER))


def sample_of(engine: Engine, source: Sql, columns: Mapping[str, Storage], total: int) -> Sample:
    values = {n: plain(n, kind, engine.dialect) for n, kind in columns.items() if kind is not Storage.OTHER}
    if not values:
        return Sample(pa.table({}))
    # Times and leading columns, where keys stand, tell rows apart best.
    by = [*[name for name in values if columns[name].is_time][:1], *values][:HASHED_COLUMNS]
    most = min(_ROWS, max(_LEAST_ROWS, _CELLS // len(values)))
    return drawn(engine, select(values, source), by, total, most)
