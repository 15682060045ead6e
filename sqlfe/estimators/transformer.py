"""The search as a transformer, whose output any scikit-learn model can take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sqlfe.api.feature_set import FeatureSet
from sqlfe.estimators.base import SearchEstimator
from sqlfe.estimators.inputs import InputError
from sqlfe.features.divisions import AND_OTHERS
from sqlfe.features.recoding import METHODS, recoded, root_namer
from sqlfe.features.records import Division, Feature, Part
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Call, Choice, call, constant
from sqlfe.formula.operator import Kind
from sqlfe.search.candidates.pool import NATIVE
from sqlfe.search.task.settings import check_choice
from sqlfe.warehouse import Warehouse

# A category that says nothing alone may still matter with others, so its commonest values are kept apart.
_COMMON_VALUES = 20


@dataclass(repr=False, eq=False, kw_only=True)
class FeatureTransformer(TransformerMixin, SearchEstimator):
    """Turns root rows into a matrix of numbers: their own usable columns and the features found.

    For `model="linear"`, numbers are standardised with 0 for missing, and categories become dummies.
    Otherwise numbers stay as they are, and a category becomes the number of its part. `recoding` names
    a method of `FeatureSet.recode` to use instead. `features_` is the `FeatureSet` that was found.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> FeatureTransformer(stages=[], recoding="rank").fit(X, y).get_feature_names_out().tolist()
    ['x0_rank', 'x1_rank', 'x2_rank', 'x3_rank']
    """

    task: str | None = None
    model: Any = "trees"
    recoding: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._fitted(X, y, sample_weight):
            return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Unlike `transform`, this reads no labels but those in y, whatever else the warehouse holds."""
        with self._fitted(X, y, sample_weight) as (rows, wh):
            return self._matrix(rows, wh)

    def transform(self, X: Any) -> np.ndarray:
        return self._matrix(self._rows_of(X), None)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}, as X had."
                )
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_.")
        return np.array([column.name for column in self._outputs], dtype=object)

    def to_sql(self, **options: Any) -> str:
        """One SELECT of the root's columns and the new ones. The options are those of `FeatureSet.to_sql`."""
        check_is_fitted(self)
        added = tuple(column for column in self._outputs if column.stage != NATIVE)
        return FeatureSet(self.features_.context, added).to_sql(**options)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_outputs")

    @contextmanager
    def _fitted(self, x: Any, y: Any, sample_weight: Any) -> Iterator[tuple[pa.Table, Warehouse]]:
        if self.recoding is not None:
            check_choice("numeric recoding", self.recoding, [name for name in METHODS if name != "label"])
        rows, labels = self._read(x, y)
        with self._searched(rows, labels, sample_weight, task=self.task, model=self.model) as (found, wh):
            self.features_ = found
            place = {field.name: n for n, field in enumerate(found.context.schema.table(self._root).fields)}
            native = sorted(found.native, key=lambda column: place[column.name])
            columns = [*native, *found.features]
            if self.recoding:
                outputs = list(recoded(found.context, columns, found.findings.classes, self.recoding, None))
            else:
                outputs = _for_model(
                    found.context, self._all_divided(columns, rows, wh), self.model == "linear"
                )
            self._outputs = tuple(outputs)
            yield rows, wh

    def _all_divided(self, columns: list[Feature], rows: pa.Table, wh: Warehouse) -> list[Feature]:
        plain = [column for column in columns if column.formula.kind is Kind.CATEGORY and not column.division]
        values = self._computed(_renamed(self.features_, plain), rows, wh).columns if plain else []
        divided = {column.name: _by_frequency(column, v) for column, v in zip(plain, values, strict=True)}
        return [divided.get(column.name, column) for column in columns]

    def _matrix(self, rows: pa.Table, wh: Warehouse | None) -> np.ndarray:
        columns = self._computed(_renamed(self.features_, self._outputs), rows, wh)
        matrix = np.empty((len(rows), columns.num_columns), order="F")
        for position, column in enumerate(columns.columns):
            matrix[:, position] = column.to_numpy()
        return matrix


def _for_model(context: Context, columns: Sequence[Feature], linear: bool) -> list[Feature]:
    if linear:
        return [_filled(column) for column in recoded(context, columns, (), "standard", "dummies")]
    numbers = [column for column in columns if column.formula.kind is Kind.NUMBER]
    categories = [column for column in columns if column.formula.kind is Kind.CATEGORY]
    return [*numbers, *recoded(context, categories, (), "part", None, taken=numbers)]


def _filled(column: Feature) -> Feature:
    """A standardised number with 0, its mean, where it is missing."""
    value = column.formula
    if not (isinstance(value, Call) and value.op == "Standard"):
        return column
    return replace(column, formula=Choice((call("NotNull", value),), (value,), constant(0)))


def _by_frequency(column: Feature, values: pa.ChunkedArray) -> Feature:
    """`column` with a part for each of its commonest values, and one for all the others."""
    tally = pa.Table.from_struct_array(pc.value_counts(values))
    tally = tally.filter(pc.field("counts") > 1).sort_by([("counts", "descending"), ("values", "ascending")])
    common, sizes = (part.to_pylist() for part in tally[:_COMMON_VALUES].columns)
    if not common:
        return column
    labels, sizes = [*map(repr, common), AND_OTHERS], [*sizes, len(values) - sum(sizes)]
    division = Division(tuple((size,) for size in sizes), groups=(*((value,) for value in common), ()))
    parts = tuple(Part(label, size, ()) for label, size in zip(labels, sizes, strict=True))
    return replace(column, parts=parts, division=division)


def _renamed(found: FeatureSet, columns: Sequence[Feature]) -> FeatureSet:
    """`columns` under names that none of the root's own has."""
    namer = root_namer(found.context)
    renamed = (Feature(namer.fresh(f"column_{n}"), c.formula, c.stage) for n, c in enumerate(columns))
    return FeatureSet(found.context, tuple(renamed))
