"""Code lengths of integers, in nats, and the placing of a cut. Plain Python: this imports no numba."""

import math
from decimal import ROUND_DOWN, Context, Decimal
from functools import cache
from itertools import accumulate

LN2 = math.log(2)

_SUMMED_TERMS = 2000
_DECIMALS = Context(prec=40)


def star_length(n: int) -> float:
    """s(n) ln 2, where s(n) = log2 n + log2 log2 n + ... for as long as the terms are positive."""
    total, term = 0.0, math.log2(n)
    while term > 0:
        total += term
        term = math.log2(term)
    return total * LN2


def universal_code(n: int) -> float:
    """U(n), the cost of an integer n >= 1 with no upper bound.

    >>> round(universal_code(3), 6)
    2.61178
    """
    return math.log(2.86511) + star_length(n)


def bounded_code(n: int, largest: int) -> float:
    """U(n | largest), the cost of an integer in 1..largest.

    >>> round(bounded_code(5, 8), 6)
    3.34682
    """
    return log_normaliser(largest) + star_length(n)


def log_normaliser(largest: int) -> float:
    """ln of the sum of 2^-s(k) for k = 1..largest. An integral stands in for the terms past 2,000."""
    sums = _partial_sums()
    if largest <= _SUMMED_TERMS:
        return math.log(sums[largest - 1])
    start, end = (math.log2(math.log2(math.log2(math.log2(n)))) for n in (_SUMMED_TERMS, largest))
    return math.log(sums[-1] + LN2**4 * (min(end, 1) - start) + LN2**5 * math.log2(max(end, 1)))


@cache
def _partial_sums() -> list[float]:
    return list(accumulate(math.exp(-star_length(k)) for k in range(1, _SUMMED_TERMS + 1)))


def cut_between(a: float, b: float) -> float:
    """A short number in [a, b): their middle, less the digits that move it by under a twentieth of the gap.

    A missing `a` gives NaN, the cut that leaves missing values alone.

    >>> cut_between(1.9, 3.0), cut_between(1, 2), cut_between(-30, 31)
    (2.4, 1.5, 0.0)
    """
    if math.isnan(a) or b == math.inf:
        return a
    if a == -math.inf:
        return math.nextafter(b, a)
    middle, slack = a / 2 + b / 2, b / 20 - a / 20
    if slack > 0:
        place = math.floor(math.log10(slack))
        # Rounding far below the slack first hides binary noise, which would turn 0.15 into 0.149.
        digits = _DECIMALS.quantize(Decimal(middle), Decimal((0, (1,), place - 3)))
        for last_place in (place + 1, place):
            cut = float(digits.quantize(Decimal((0, (1,), last_place)), ROUND_DOWN, _DECIMALS))
            if abs(cut - middle) <= slack and a <= cut < b:
                return cut + 0.0
    return middle if a <= middle < b else a
