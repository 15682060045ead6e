"""What a search found out, as plain data that is saved with the feature set."""

import math
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean

from msgspec import Struct

from sqlfe.errors import FormulaError
from sqlfe.features.distribution import Distribution
from sqlfe.formula.nodes import Node
from sqlfe.formula.operator import Kind
from sqlfe.remarks import Remark

# A loss is within noise up to this many standard errors, or this share of all that is saved.
_NOISE, _NEGLIGIBLE = 0.5, 0.005
# The luckiest of many useless features look helpful on the very folds that chose them.
_NOISE_OF_THE_LUCKY = 1.25
# This share of the loss is too much to give up as noise.
_MUCH = 0.01
# Beside a nearly perfect fit every trifle gains clearly, so no more clear gains count as causes.
_MOST_CLEAR = 6
MOST_WITH_MARGIN = 30
# Up to so many features a curve can be level or dip, and then rise.
SHORTEST_CURVE = 13


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Part(Record, frozen=True):
    """An interval or group of a column's values. `target` holds each class's share, or the mean."""

    label: str
    rows: int
    target: tuple[float, ...]


class Division(Record, frozen=True):
    """Which values make each part, and its `counts` of training rows by class or interval of the target.

    Cuts are right-closed. Missing numbers are in the first interval, alone if the first cut is None.
    The one empty group takes every category that is not listed, NULL (None) included.
    """

    counts: tuple[tuple[int, ...], ...]
    cuts: tuple[float | None, ...] = ()
    groups: tuple[tuple[str | None, ...], ...] = ()
    target_cuts: tuple[float, ...] = ()


class Spread(Record, frozen=True):
    """A number's known values on the training rows."""

    mean: float
    deviation: float
    least: float
    most: float


class Term(Record, frozen=True):
    """A variable's place in a predictor. `scores` is what each part adds to each class's score."""

    weight: float
    importance: float
    scores: tuple[tuple[float, ...], ...]


class Feature(Record, frozen=True):
    """A named formula. `level` is the share of the target's code length that it saves on its own."""

    name: str
    formula: Node
    stage: str
    level: float = 0.0
    construction_cost: float = 0.0
    parts: tuple[Part, ...] = ()
    division: Division | None = None
    spread: Spread | None = None
    term: Term | None = None
    distribution: Distribution | None = None

    def __post_init__(self) -> None:
        sizes = {len(self.parts)}
        if self.term:
            sizes |= {len(self.term.scores), len(self.parts) if self.division else -1}
        if division := self.division:
            is_number = self.formula.kind is Kind.NUMBER
            stated = len(division.cuts) + 1 if is_number else len(division.groups) * division.groups.count(())
            sizes |= {len(division.counts), max(stated, 2), stated}
        if len(sizes) > 1:
            raise FormulaError(f"The parts of {self.name!r} do not match their counts or scores.")


class Holdout(Record, frozen=True):
    """Scores on rows the search never saw. `curve` pairs a number of features with its score.

    `interval` holds `with_features` with 95% confidence. `dated_only` is the score without the features
    that are only assumed to have been known. `gap` is the days left out before the held-out period.
    """

    metric: str
    split: str
    rows: int
    without_features: float
    with_features: float
    curve: tuple[tuple[int, float], ...] = ()
    interval: tuple[float, float] | None = None
    dated_only: float | None = None
    gap: float = 0.0


class SelectionPoint(Record, frozen=True):
    """A point of the selection curve: the share of the loss that the first `features` save on folds of
    the training rows, against the root's own columns. `error` is that of its gap to the larger sets.
    It is `clear` if some feature that it adds gains more than luck would give."""

    features: int
    saved: float
    error: float = 0.0
    clear: bool = True


def fewest(curve: Sequence[SelectionPoint]) -> int:
    """The fewest features that save as much as the larger sets do on average, but for noise."""
    for position, step in enumerate(curve[:-1]):
        beyond = fmean(later.saved for later in curve[position + 1 :])
        # Once some feature has helped, clear gains are followed for as long as the curve rises at all.
        errors = (0 if position else _NOISE) if curve[position + 1].clear else _NOISE_OF_THE_LUCKY
        if beyond - step.saved <= max(errors * step.error, _NEGLIGIBLE * beyond):
            return step.features
    return curve[-1].features


def enough(curve: Sequence[SelectionPoint]) -> int:
    """The `fewest`, and a margin that grows with the number of causes and with the loss that they leave.

    A target with many causes has yet more, too small for folds to show, which add up on new rows. The margin
    is whole if some larger set saves much more, and the largest is still ahead. It ends where it does harm.
    """
    least, start = fewest(curve), curve[0].features
    if least == start:
        return least
    clear = max(step.features for step in takewhile(lambda step: step.clear, curve))
    causes = max(least - start, min(clear - start, _MOST_CLEAR))
    (point,), best = (step for step in curve if step.features == least), max(step.saved for step in curve)
    with_margin = start + int(math.perm(causes, 3) * (1 - best))
    if best - point.saved > max(_MUCH, point.error) and curve[-1].saved > point.saved:
        with_margin = MOST_WITH_MARGIN
    return max(least, min(with_margin, MOST_WITH_MARGIN, _harmless(curve)))


def _harmless(curve: Sequence[SelectionPoint]) -> int:
    """The most features that save as much as the best number of them, but for noise."""
    best = max(curve, key=lambda step: step.saved)
    bar = best.saved - _NOISE * best.error
    return max(step.features for step in curve if step.saved >= bar or step.features <= SHORTEST_CURVE)


class Pair(Record, frozen=True):
    """Two columns, and their interaction information with the target in nats."""

    first: str
    second: str
    information: float


class Curve(Record, frozen=True):
    """How well a predictor does on held-out rows. `x` and `y` label the axes."""

    title: str
    x: str
    y: str
    points: tuple[tuple[float, float], ...]


class Model(Record, frozen=True):
    """A predictor, less its variables' terms. A class's score is its `baseline` plus those terms.

    The classes of a numerical target are intervals of it, with these `means`.
    """

    baseline: tuple[float, ...]
    smoothing: float
    variables: int
    means: tuple[float, ...] = ()
    curves: tuple[Curve, ...] = ()


class Findings(Record, frozen=True):
    """`rows` were learned from, out of `labelled_rows`. `notes` are sentences for the user.

    `entity` and `weight` name the root's columns that grouped and weighed the rows. The `selection`
    curve counts the features beyond the number that the search `started` from. `searched_until` is the
    last cutoff, in days from 1970, among the rows that the features were chosen with.
    """

    task: str = ""
    classes: tuple[str, ...] = ()
    rows: int = 0
    labelled_rows: int = 0
    candidates: int = 0
    stopped_early: bool = False
    holdout: Holdout | None = None
    skipped: tuple[Remark, ...] = ()
    suspected: tuple[Remark, ...] = ()
    cautions: tuple[Remark, ...] = ()
    interactions: tuple[Pair, ...] = ()
    notes: tuple[str, ...] = ()
    model: Model | None = None
    selection: tuple[SelectionPoint, ...] = ()
    entity: tuple[str, ...] = ()
    weight: str | None = None
    started: int = 0
    searched_until: float | None = None

    @property
    def enough(self) -> int | None:
        """How many features `max_features="auto"` keeps, if there is a selection curve."""
        return self.started + enough(self.selection) if self.selection else None


def last_searched(*days: float | None) -> float | None:
    return max((day for day in days if day is not None), default=None)
