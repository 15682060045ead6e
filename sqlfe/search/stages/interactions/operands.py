"""The columns that the search combines: those it started from, and those it has built."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqlfe.formula.nodes import Call, Constant, Learned, Node
from sqlfe.formula.operator import Kind
from sqlfe.scoring import interaction
from sqlfe.search.task.values import Values

# Bounds and scales are written with few digits, which so many rows settle.
_SHAPE_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Operand:
    """A formula with its values on the training rows, or on a sample while it is a candidate.

    `order` counts the starting columns in it, and `is_built` says whether it is more than one of them.
    """

    formula: Node
    values: Values
    price: float = 0
    order: int = 1
    is_built: bool = False

    @cached_property
    def size(self) -> int:
        return operations_in(self.formula)

    @property
    def is_category(self) -> bool:
        return self.values.is_category

    @cached_property
    def codes(self) -> np.ndarray:
        return self.values.binned()

    @cached_property
    def coarse(self) -> np.ndarray:
        return interaction.coarse(self.codes, self.is_category, interaction.bins_for(len(self.codes)))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        low, high = bounds(self.values.data[None, :_SHAPE_ROWS])[:2, 0]
        return float(low), float(high)

    @cached_property
    def standard(self) -> tuple[float, float]:
        """A mean and a deviation that outliers do not sway, in few digits."""
        head = self.values.data[:_SHAPE_ROWS]
        known = head[head == head].clip(*self.bounds)
        if not len(known) or not (scale := float(known.std())) > 1e-100:
            return 0.0, 1.0
        return rounded(float(known.mean()), scale), rounded(scale, scale)


def operations_in(formula: Node) -> int:
    """How many steps a reader must follow from the columns and aggregates. Rescaling is no step, and the
    gap between two numbers is one."""
    is_step = isinstance(formula, Learned) or (
        isinstance(formula, Call)
        and formula.op not in ("Standard", "Clip")
        and not (formula.op == "Multiply" and isinstance(formula.args[1], Constant))
        and not (formula.op == "Abs" and getattr(formula.args[0], "op", None) == "Subtract")
        and not any(operand.kind is Kind.TIME for operand in formula.operands)
    )
    return is_step + sum(map(operations_in, formula.operands))


def bounds(block: np.ndarray) -> np.ndarray:
    """The low bound, high bound and median of each column of `block`, which is columns x rows.

    The bounds are the range, pulled in where a tail reaches far beyond the bulk.
    """
    ordered = np.sort(block, axis=1)
    last = np.maximum((ordered == ordered).sum(axis=1) - 1, 0)
    places = np.rint(np.outer([0, 0.02, 0.5, 0.98, 1], last)).astype(int)
    least, low, median, high, most = np.nan_to_num(ordered[np.arange(len(block)), places])
    reach = np.where(high > low, (high - low) / 2, np.inf)
    return np.array([np.maximum(least, low - reach), np.minimum(most, high + reach), median])


def rounded(value: float, scale: float) -> float:
    """`value` without the digits that are lost in `scale`.

    >>> rounded(1234.56789, 20)
    1234.57
    """
    return round(value, 3 - math.floor(math.log10(scale))) + 0.0
