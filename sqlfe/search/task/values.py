"""A computed column, in the form the scorers take."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlfe.features.records import Spread
from sqlfe.scoring.coarse import bin_categories, bin_numbers

# A column's usual size is read off so many rows, and so many bits below it are no rounding error.
_SIZED_ROWS = 2048
_KEPT_BITS = 36


@dataclass(frozen=True, eq=False)
class Values:
    """Numbers are doubles with NaN for NULL. Categories are codes into the sorted `labels`, 0 for NULL."""

    data: np.ndarray
    labels: pa.Array | None = None

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Values":
        if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
            return cls(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
        encoded = (column if isinstance(column, pa.Array) else column.combine_chunks()).dictionary_encode()
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        code_of = np.zeros(len(order) + 1, np.int32)
        code_of[order] = np.arange(1, len(order) + 1)
        labels = pa.concat_arrays([pa.nulls(1, column.type), encoded.dictionary.take(order)])
        return cls(code_of[encoded.indices.fill_null(-1).to_numpy()], labels)

    @property
    def is_category(self) -> bool:
        return self.labels is not None

    @property
    def missing(self) -> np.ndarray:
        return self.data == 0 if self.is_category else np.isnan(self.data)

    def take(self, rows: np.ndarray | slice) -> "Values":
        return Values(self.data[rows], self.labels)

    def arrow(self) -> pa.Array:
        return pa.array(self.data, from_pandas=True) if self.labels is None else self.labels.take(self.data)

    def binned(self) -> np.ndarray:
        """One byte for each row: a quantile or a frequent category, and 0 for NULL."""
        return bin_categories(self.data) if self.is_category else bin_numbers(self.data)

    def spread(self) -> Spread | None:
        """Of numbers. It is rounded, as the last bits of a sum depend on the order of its rows."""
        if self.is_category or (missing := self.missing).all():
            return None
        known = self.data[~missing] if missing.any() else self.data
        least, most = float(known.min()), float(known.max())
        width = most - least or 1
        scaled = (known - least) / width
        found = least + width * scaled.mean(), width * scaled.std(), least, most
        return Spread(*(round(float(value), 11 - math.floor(math.log10(width))) for value in found))

    def without_dust(self) -> "Values":
        """On a grid far finer than the usual value: what is left of cancelling terms follows their order."""
        sizes = np.abs(self.data[np.isfinite(self.data) & (self.data != 0)][:_SIZED_ROWS])
        if not len(sizes):
            return self
        step = 2.0 ** (math.frexp(np.quantile(sizes, 0.9))[1] - _KEPT_BITS)
        return Values(np.round(self.data / step) * step + 0.0) if step > 1e-200 else self

    def coded_as(self, other: "Values") -> "Values":
        """The same rows in the codes of `other`. A category that it lacks reads as NULL."""
        if self.labels is None or other.labels is None:
            return self
        code_of = pc.index_in(self.labels, value_set=other.labels).fill_null(0).to_numpy()
        return Values(code_of[self.data], other.labels)


def summed(column: pa.Array | pa.ChunkedArray) -> Values:
    """An aggregate's column, rounded to about eleven digits. An engine adds rows in any order, and the
    last bits of a sum must not decide which values are tied."""
    values = Values.of(column)
    if values.is_category:
        return values
    bits = values.data.view(np.uint64) + np.uint64(1 << 15)
    return Values((bits & ~np.uint64((1 << 16) - 1)).view(np.float64))
