"""What the newest rows have had no time for. Rows come newest first, with their `times`."""

import numpy as np

from sqlfe.traces.measures import EVIDENCE, FEW_ROWS, MIN_ROWS, STRAYS, bins, commonest, equals, ranks

# The newest rows all hold a first value. If older rows seldom do it soon passes, and most of them is enough.
_PURE, _MOSTLY, _SELDOM = 0.995, 0.85, 0.15
# A value that fills more of the table than this is a change of fashion, not a passing state.
_LONGEST_RUN = 0.25
# The share of rows that show the first value, and the share after which rows have had time to leave it.
_NEWEST, _SETTLED = 0.002, 0.1
# A run's border reaches this many of its lengths, and rows go in and out of the state so often there.
_BORDER, _LEAST_SWITCHES = 4, 6
# Rows from fewer times than this are one batch, which may well be all of a kind.
_LEAST_TIMES = 3
# The last spell is usual if an older one has this share of its evidence, or this share of them are as low.
_RIVAL, _DRY_SHARE = 1 / 3, 0.05
# A season or a release shows in a stretch of at most so many rows.
_LONGEST_STRETCH = 300
# A counter is high in each of the older half of so many stretches of time, which a cycle is not.
_STRATA = 10
# A counter's mean among the newest rows, against the older half. Under 1/4 it needs no other evidence.
COLLAPSED, LOW = 0.25, 0.5
# The youngest fifth of the parents may have this much of what the older half has, as fashions change.
_YOUNGEST, _LEAST_GROWN = 0.2, 0.8


def has_passing_state(x: np.ndarray, times: np.ndarray, *, may_be_abrupt: bool = False) -> bool:
    """Whether the newest rows, and they alone, all hold one value: such as "pending", or NULL.

    Rows leave such a state each in its own time, so the border is ragged. A new version has a sharp one.
    """
    newest = max(FEW_ROWS, int(_NEWEST * len(x)))
    if _LONGEST_RUN * len(x) < newest:
        return False
    holds = equals(x, commonest(x[:newest]))
    length = _run(holds, times) if holds[:newest].mean() >= 0.5 else 0
    if not length or _recurs(bins(x[int(_LONGEST_RUN * len(x)) :], ordered=True), length):
        return False
    return may_be_abrupt or _fades(holds, times, length)


def _run(holds: np.ndarray, times: np.ndarray) -> int:
    """How many of the newest rows hold the state beyond chance, if any."""
    longest, share = int(_LONGEST_RUN * len(holds)), holds.mean()
    if share > 1 - 2 * STRAYS:
        return 0
    if share > _SELDOM:  # Against the rows just before the newest too, so that a slow drift is nothing.
        share = max(share, holds[int(_SETTLED * len(holds)) : longest].mean())
    old = holds[longest:].mean()
    purity = _PURE if old > _SELDOM else _MOSTLY
    share = min(max(share, STRAYS), (old + purity) / 2)
    odds: np.ndarray = np.where(holds, float(purity / share), float((1 - purity) / (1 - share)))
    scores = np.log(odds).cumsum()
    length = int(scores[:longest].argmax()) + 1
    if scores[length - 1] < EVIDENCE or length == longest or len(np.unique(times[:length])) < _LEAST_TIMES:
        return 0
    # A dry spell at the end of the data is one of many.
    older = scores[min(_BORDER * length, 2 * longest) :]
    return 0 if (older - np.minimum.accumulate(older)).max() > _RIVAL * scores[length - 1] else length


def _fades(holds: np.ndarray, times: np.ndarray, length: int) -> bool:
    """A new value that only some rows take is ragged too, but as common in its first days as in its last."""
    border = slice(length // 2, _BORDER * length)
    switches = (np.diff(holds[border]) != 0) & (np.diff(times[border]) != 0)
    head, tail = holds[: length // 2 + 1].mean(), holds[length : length + length // 2 + 1].mean()
    is_brief = length < _SETTLED * len(holds) and STRAYS < tail < head / 2
    return bool(switches.sum() >= _LEAST_SWITCHES and (head >= _MOSTLY or is_brief))


def _recurs(codes: np.ndarray, length: int) -> bool:
    """Whether several values have had stretches of old rows to themselves, as seasons and releases do."""
    width, length = codes.max() + 1, int(np.clip(length // 2, MIN_ROWS, _LONGEST_STRETCH))
    stretches = len(codes) // length
    cells = np.arange(stretches * length) // length * width + codes[: stretches * length]
    shares = np.bincount(cells, minlength=stretches * width).reshape(-1, width) / length
    return bool(np.sum((shares >= _MOSTLY).any(axis=0)) > 1)


def have_fewer(counts: np.ndarray, start: np.ndarray) -> bool:
    """Whether the parents with the latest `start`, in any order, have fewer rows than the old ones."""
    known = ~np.isnan(start)
    age, counts = ranks(start[known]), np.minimum(counts, np.quantile(counts, 1 - 2 * STRAYS))[known]
    young, old = counts[age > 1 - _YOUNGEST], counts[age <= 0.5]
    if min(len(young), len(old)) < FEW_ROWS or young.mean() >= _LEAST_GROWN * old.mean():
        return False
    variance = young.var() / len(young) + old.var() / len(old)
    return bool((old.mean() - young.mean()) ** 2 > EVIDENCE * variance)


def newborn_share(x: np.ndarray) -> float:
    """What the newest rows hold of a quantity that grows with a row's age, against the older half; else 1."""
    length, half = max(2 * MIN_ROWS, int(STRAYS * len(x))), len(x) // 2
    if length > half or np.mean(x < 0) > STRAYS or np.isnan(x).mean() > 0.5:
        return 1.0
    x = np.nan_to_num(x)
    if x[:length].mean() >= x[half:].mean():
        return 1.0
    floor, ceiling = np.quantile(x, [STRAYS, 1 - 2 * STRAYS])
    # A count starts at 0 or 1. Anything else is measured from 0, so that a year is not taken for one.
    floor = floor if floor <= 1 else 0
    grown = np.clip(x, floor, ceiling) - floor
    new, old = grown[:length].mean(), grown[half:].mean()
    error = np.hypot(grown[:length].std(), grown.std() / 2) / np.sqrt(length)
    if old - new <= np.sqrt(2 * EVIDENCE) * error:
        return 1.0
    means = np.array([part.mean() for part in np.array_split(grown, _STRATA)])
    is_rising = means[_STRATA // 2 :].min() > (old + new) / 2 and means[2:].min() > new
    # A dry spell at the end of the data is one of many.
    spells = grown[half:][: half // length * length].reshape(-1, length).mean(axis=1)
    return (
        float(new / old) if is_rising and np.mean(spells <= new + _SELDOM * (old - new)) < _DRY_SHARE else 1.0
    )
