"""Whether a column fits a total better than anything could that was fixed before the total's rows came."""

from collections.abc import Iterable

import numpy as np

from sqlfe.traces.measures import EVIDENCE, FEW_ROWS, MIN_ROWS, NEARLY_ALL, ranks

# Rows this far apart in rank are compared, so that rounding does not count as disorder.
_STRIDE = 0.025
# The disorder that stray rows give an exact relation.
EXACT = 0.03
# A luckless row counts for no more than three standard deviations.
_MOST_MISFIT = 9.0
# An honest column's misfit is 1 or more, less what the cap above takes from a long tail.
TOO_GOOD = 0.8
# Young totals are small if by so many standard errors, and a column is not if by under this share of that.
_CLEAR, _FULL_SIZE = 3, 0.25


def disorder(x: np.ndarray, total: np.ndarray, *, ordered: bool = True) -> float:
    """0 if `x` is a function of `total` that only rises or only falls, and about 1 if they are unrelated.

    Categories are in order if each takes one range of the total, as tiers do.
    """
    known = ~np.isnan(total + x) if ordered else ~np.isnan(total)
    x, total = x[known], total[known]
    if len(x) < MIN_ROWS:
        return 1.0
    if not ordered:
        x = np.nan_to_num(x, nan=-np.inf)
        in_order, by_chance = x[np.argsort(total, kind="stable")], np.sum(x[1:] != x[:-1])
        return float(np.sum(in_order[1:] != in_order[:-1]) / by_chance) if by_chance >= MIN_ROWS else 1.0
    in_order, stride = x[np.argsort(total, kind="stable")], max(1, int(_STRIDE * len(x)))
    steps = in_order[stride:] - in_order[:-stride]
    fewer, more = sorted((np.sum(steps > 0), np.sum(steps < 0)))
    return float(fewer / more) if more >= max(MIN_ROWS / 2, stride) else 1.0


def is_remainder(x: np.ndarray, total: np.ndarray, limits: Iterable[np.ndarray]) -> bool:
    """Whether `x` is what the total leaves of a limit: one of the `limits`, or one that takes few values."""
    used = (total != 0) & ~np.isnan(x + total)
    x, total = x[used], np.abs(total[used])
    if (variety := min(len(np.unique(x)), len(np.unique(total)))) < MIN_ROWS:
        return False
    # Single precision takes out what adding in another order leaves.
    whole = np.clip(x + total, -1e30, 1e30).astype(np.float32)
    return len(np.unique(whole)) * FEW_ROWS <= variety or any(
        np.isclose(whole, limit[used]).mean() >= NEARLY_ALL for limit in limits
    )


def misfit(x: np.ndarray, total: np.ndarray, variance: np.ndarray) -> tuple[float, int]:
    """How far each total lies from those of its neighbours in `x`, in units of the `variance` that its own
    rows give it, and from how many rows that comes.

    Whatever was fixed beforehand leaves that variance whole, so the misfit is 1 or more. This is the test
    that splits the rows in random halves and correlates their residuals, with the split averaged out.
    """
    x = np.where(np.isnan(total + variance), np.nan, x)
    order = np.argsort(x, kind="stable")[: np.sum(~np.isnan(x))]
    x, total, variance = x[order], total[order], variance[order]
    span = x[2:] - x[:-2]
    left = np.divide(x[2:] - x[1:-1], span, out=np.full(len(span), 0.5), where=span > 0)
    errors = total[1:-1] - left * total[:-2] - (1 - left) * total[2:]
    allowed = variance[1:-1] + left**2 * variance[:-2] + (1 - left) ** 2 * variance[2:]
    usable = allowed > 0
    if not usable.any():
        return 1.0, 0
    return float(np.minimum(errors[usable] ** 2 / allowed[usable], _MOST_MISFIT).mean()), int(usable.sum())


def is_too_good(x: np.ndarray, total: np.ndarray, variance: np.ndarray) -> bool:
    """Totals that are more even than chance by themselves, such as twelve instalments each, prove nothing."""
    found, rows = misfit(x, total, variance)
    # Chernoff's bound on a chi-square. Neighbours share rows, so half of them count.
    if found >= TOO_GOOD or rows / 4 * (found - 1 - np.log(max(found, 1e-6))) < EVIDENCE:
        return False
    return misfit(np.zeros(len(x)), total, variance)[0] > (1 + TOO_GOOD) / 2


def precedes(x: np.ndarray, total: np.ndarray, young: np.ndarray) -> bool:
    """Whether `x` is at its full size in the `young` rows, whose totals are still small. So is the amount
    of a loan, which its payments will add up to."""
    known = ~np.isnan(x + total)
    young, places, totals = young[known], ranks(x[known]) - 0.5, ranks(total[known]) - 0.5
    if young.sum() < FEW_ROWS:
        return False
    short = totals[young].mean()
    follows = places[young].mean() * np.sign(places @ totals)
    error = 1 / np.sqrt(12 * young.sum())  # Of a mean of ranks.
    return bool(short < -_CLEAR * error and follows > _FULL_SIZE * short)
