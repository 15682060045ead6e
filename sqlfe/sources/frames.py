"""Tables held in memory, as Arrow."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.syntax import table
from sqlfe.errors import SourceError
from sqlfe.sources.base import Opening, Source
from sqlfe.sources.names import refuse_clashes

# In a field's metadata: the values of an ordered category, which SQL reads as plain text.
LEVELS = b"sqlfe.levels"
_INDEXES = b"sqlfe.indexes"


@dataclass
class Frame(Source):
    """Rows in memory, which are scanned where they lie."""

    name: str
    frame: Any

    @cached_property
    def rows(self) -> pa.Table:
        return to_arrow(self.name, self.frame)

    def open(self, name: str, into: Opening) -> exp.Table:
        into.engine.show(name, self.rows)
        into.catalog.arrow[name] = self.rows.schema
        return table(name)


def is_frame(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or _library(value) in ("pandas", "polars")


def to_arrow(name: str, frame: Any) -> pa.Table:
    """An Arrow, pandas or Polars table in a form that can be scanned many times."""
    try:
        if _library(frame) == "pandas":
            rows = _from_pandas(frame)
        elif _library(frame) == "polars":
            rows = frame.lazy().collect().to_arrow()
        else:
            rows = frame if isinstance(frame, pa.Table) else pa.table(frame)
    except (pa.ArrowException, AttributeError, OverflowError, TypeError, ValueError) as error:
        raise SourceError(
            f"Cannot read table {name!r}. Give each column one name and one type. {error}"
        ) from error
    if not rows.num_columns:
        raise SourceError(f"Table {name!r} has no columns.")
    refuse_clashes(rows.column_names, f"Table {name!r} has columns")
    fields = [_with_levels(field, values) for field, values in zip(rows.schema, rows.columns, strict=True)]
    return rows.cast(
        pa.schema([field.with_type(_readable(field.type)) for field in fields], rows.schema.metadata)
    )


def _with_levels(field: pa.Field, values: pa.ChunkedArray) -> pa.Field:
    if not (pa.types.is_dictionary(field.type) and field.type.ordered and values.num_chunks):
        return field
    levels = [str(level) for level in values.unify_dictionaries().chunk(0).dictionary.to_pylist()]
    return field.with_metadata({LEVELS: json.dumps(levels)})


def _from_pandas(frame: Any) -> pa.Table:
    indexes = [name for name in frame.index.names if isinstance(name, str)]
    frame = _with_index(frame)
    if not frame.columns.is_unique:
        raise ValueError(f"Column {frame.columns[frame.columns.duplicated()][0]!r} occurs twice.")
    names = ["_".join(filter(None, map(str, n))) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [_from_series(series) for _, series in frame.items()]
    return pa.table(columns, names=names, metadata={_INDEXES: json.dumps(indexes)})


def index_columns(schema: pa.Schema | None) -> list[str]:
    """The columns that were a pandas index, here or when the file was saved."""
    metadata = (schema and schema.metadata) or {}
    saved = json.loads(metadata.get(b"pandas", "{}")).get("index_columns", [])
    return [name for name in (*saved, *json.loads(metadata.get(_INDEXES, "[]"))) if isinstance(name, str)]


def _with_index(frame: Any) -> Any:
    """An index with a name holds data, often the key, and so does one of times. Others only number rows."""
    import pandas as pd

    index, frame = frame.index, frame.copy(deep=False)
    for position in reversed(range(index.nlevels)):
        level = index.get_level_values(position)
        name = level.name
        if name is None and (isinstance(level, pd.PeriodIndex) or level.inferred_type.startswith("date")):
            is_repeated = any(level.equals(pd.Index(series)) for _, series in frame.items())
            free = (n for n in ("time", "index_time") if n not in {str(c).lower() for c in frame.columns})
            name = None if is_repeated else next(free, f"index_time_{position}")
        if name is not None and name not in frame.columns:
            frame.insert(0, name, level)
    return frame


def _from_series(series: Any) -> pa.Array:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.IntervalDtype):
        series = series.astype(pd.CategoricalDtype(series.dropna().drop_duplicates().sort_values(), True))
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = series.cat.categories
        if isinstance(levels, pd.IntervalIndex) or levels.inferred_type.startswith("mixed"):
            series = series.cat.rename_categories(str)
        elif levels.inferred_type != "string":
            series = pd.Series(levels.array.take(series.cat.codes.to_numpy(), allow_fill=True))
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        # Values of several types, such as 7 and "B", have only their text in common.
        return pa.array(series.map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _readable(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_null(kind):
        return pa.string()
    return pa.float32() if pa.types.is_float16(kind) else kind


def _library(value: object) -> str:
    libraries = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((library for library in libraries if library in ("pandas", "polars")), "")
