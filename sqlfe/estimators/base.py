"""What the estimators share: their settings, and the way from X and y to a search and back."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from threading import RLock
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sqlfe.api.discovery import discover
from sqlfe.api.feature_set import FeatureSet
from sqlfe.durations import Duration
from sqlfe.estimators.fold import WEIGHT, Fold, as_stored, stored_types
from sqlfe.estimators.inputs import InputError, as_input_error, as_labels, as_table, as_weights
from sqlfe.formula.names import Namer
from sqlfe.schema import Role
from sqlfe.search.options import MaxFeatures
from sqlfe.search.stages.stage import Stage
from sqlfe.sources.catalog import match
from sqlfe.warehouse import Warehouse, connect, require_warehouse

# Clones share their warehouse, and its one connection serves one thread at a time.
_WAREHOUSE_LOCK = RLock()


@dataclass(repr=False, eq=False)
class SearchEstimator(BaseEstimator):
    """X holds rows of `table` in the `warehouse`, or is the only table. The settings are those of `discover`.

    `target` is the name of y as a column, by default its own. That column of X is never an input.
    """

    warehouse: Warehouse | None = None
    table: str | None = None
    cutoff: str | Literal[False] | None = None
    _: KW_ONLY
    target: str | None = None
    horizon: Duration | None = None
    where: str | None = None
    exclude: Sequence[str] = ()
    trust: Sequence[str] = ()
    entity: str | Sequence[str] | None = None
    stages: Sequence[Stage] | None = None
    max_features: MaxFeatures = "auto"
    holdout: float = 0
    sample_rows: int | None = None
    time_budget: float | None = None
    seed: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _read(self, x: Any, y: Any) -> tuple[pa.Table, np.ndarray]:
        """The training rows without their target, and y. Settles what the columns are called."""
        if self.warehouse is not None:
            require_warehouse(self.warehouse)
            if self.table is None:
                raise InputError("With a warehouse, pass `table`: the one whose rows X holds.")
        with as_input_error():
            rows = as_table(x, self._keys)
            labels = as_labels(y, len(rows), type(self).__name__)
            validate_data(self, x, skip_check_array=True)
        name = getattr(y, "name", None)
        target = self.target or (name if name and isinstance(name, str) else "target")
        self._columns = self._names_of(rows, target)
        rows = rows.rename_columns(self._columns)
        twin = match(target, self._columns)
        # A series derived from a column keeps its name: next month's price is not this month's.
        if twin and not self.target and not np.array_equal(rows[twin].to_numpy(), labels):
            target, twin = Namer(self._columns).fresh("target"), None
        self._target = twin or target
        return rows.drop_columns([twin] if twin else []), labels

    def _names_of(self, rows: pa.Table, target: str) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return rows.column_names
        if self.warehouse is None or self.table is None:
            return [f"x{position}" for position in range(rows.num_columns)]
        stored = list(self.warehouse.columns(self.table))
        for names in (stored, [name for name in stored if name != match(target, stored)]):
            if len(names) == rows.num_columns:
                return names
        raise InputError(
            f"X has {rows.num_columns} unnamed columns, and {self.table!r} has {len(stored)}. "
            "Pass a data frame, or name the one it lacks in `target`."
        )

    @contextmanager
    def _searched(
        self, rows: pa.Table, labels: np.ndarray, sample_weight: Any, **job: Any
    ) -> Iterator[tuple[FeatureSet, Warehouse]]:
        """What the search finds on these rows, and the warehouse as it saw it."""
        passed = ("cutoff", "horizon", "where", "trust", "stages", "max_features", "holdout", "sample_rows")
        settings = {name: getattr(self, name) for name in (*passed, "time_budget", "seed", "entity")}
        if sample_weight is not None:
            settings["weight"] = WEIGHT
            with as_input_error():
                rows = rows.append_column(WEIGHT, pa.array(as_weights(sample_weight, labels)))
        with self._training(rows, pa.array(labels)) as (wh, target, absent):
            exclude = [*([self.exclude] if isinstance(self.exclude, str) else self.exclude), *absent]
            found = discover(wh, table=self._root, target=target, exclude=exclude, **settings, **job)
            found = found if sample_weight is None else _without_weight(found)
            # An estimator has no report in which to say that it ignored a column of X.
            kept = {column.name for column in found.features + found.native}
            for remark in found.findings.suspected:
                if remark.subject not in kept:
                    warnings.warn(f"{remark.subject} was {remark.reason}.", stacklevel=1)
            yield found, wh

    @contextmanager
    def _training(self, rows: pa.Table, labels: pa.Array) -> Iterator[tuple[Warehouse, str, list[str]]]:
        """A warehouse with these labels and no others, the target's name, and the columns that X lacks."""
        if (wh := self.warehouse) is None:
            roles = {f.name: Role.CATEGORY for f in rows.schema if pa.types.is_dictionary(f.type)}
            # Classes may look like dates, and must stay as they are.
            roles[self._target] = Role.CATEGORY if pa.types.is_string(labels.type) else Role.NUMBER
            with self._alone(rows.append_column(self._target, labels), roles) as alone:
                yield alone, self._target, []
            return
        with _WAREHOUSE_LOCK, wh.engine.scratch():
            root, types = self._root, stored_types(wh, self._root)
            target = match(self._target, types) or self._target
            cutoff = wh.column_name(root, self.cutoff) if self.cutoff else None
            reads_labels = bool(self.horizon is not None and cutoff and root in wh.time_columns)
            if reads_labels and target not in types:
                raise InputError(
                    f"With a horizon, pass `target`: the column of {root!r} that holds the labels."
                )
            if not reads_labels:
                types.pop(target, None)
            labelled = as_stored(rows.append_column(target, labels), wh.schema.table(root), types)
            fold = Fold(wh, root, labelled, target, cutoff)
            if reads_labels:
                fold.require_stored_labels(target)
            yield fold, target, [f"{root}.{name}" for name in fold.absent]

    def _rows_of(self, x: Any) -> pa.Table:
        """Rows to apply the fitted estimator to. They need not hold the target, even if X did."""
        check_is_fitted(self)
        inputs = [name for name in self._columns if name != self._target]
        with as_input_error():
            rows = as_table(x, self._keys)
            if inputs != self._columns and rows.column_names == inputs:
                return rows
            validate_data(self, x, skip_check_array=True, reset=False)
        return rows.rename_columns(self._columns).select(inputs)

    def _computed(self, features: FeatureSet, rows: pa.Table, wh: Warehouse | None = None) -> pa.Table:
        """The columns of `features` for `rows`."""
        if (wh := wh or self.warehouse) is None:
            # Only columns that were times in training may be read as times, whatever this batch looks like.
            fields = features.context.schema.table(self._root).fields
            plain = [f.name for f in fields if not f.storage.is_time and f.name in rows.column_names]
            with self._alone(rows, dict.fromkeys(plain, Role.UNUSABLE)) as alone:
                return features.transform(alone).select(features.names)
        with _WAREHOUSE_LOCK:
            stored = as_stored(rows, features.context.schema.table(self._root), stored_types(wh, self._root))
            return features.transform(wh, rows=stored).select(features.names)

    def _alone(self, rows: pa.Table, roles: dict[str, Role]) -> Warehouse:
        located = {f"{self._root}.{name}": role.value for name, role in roles.items()}
        return connect({self._root: rows}, relationships=[], time_columns={}, roles=located)

    @property
    def _keys(self) -> list[str]:
        """The names under which a frame's index is data: the stored table's own columns."""
        return [] if self.warehouse is None else list(self.warehouse.columns(self._root))

    @property
    def _root(self) -> str:
        return self.warehouse.table_name(str(self.table)) if self.warehouse else self.table or "data"


def _without_weight(found: FeatureSet) -> FeatureSet:
    """The weights came beside X, so the rows that the features are applied to have no such column."""
    context = found.context
    tables = tuple(
        replace(table, fields=tuple(field for field in table.fields if field.name != WEIGHT))
        for table in context.schema.tables
    )
    context = replace(context, schema=replace(context.schema, tables=tables))
    return FeatureSet(context, found.features, found.native, replace(found.findings, weight=None))
