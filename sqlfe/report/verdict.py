"""The decision that a report ends in: which features to keep, and how far to trust them."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from sqlfe.features.contents import Contents
from sqlfe.features.records import Findings, Holdout, fewest
from sqlfe.formula.basis import basis
from sqlfe.text import counted

METRICS = {"auc": "AUC", "r2": "R²", "gini": "Gini"}
# The usual reading of the population stability index: a moderate shift, and a large one.
SHIFTED, DRIFTED = 0.1, 0.25
# Without a selection curve, held-out scores this close to the best count as equal.
_SAME_SCORE = 0.005


class Point(Struct, frozen=True):
    tone: Literal["good", "doubt", "plain"]
    text: str
    topic: str = ""


class Verdict(Struct, frozen=True):
    """`keep` is how many of the first features to keep, and `least` where their curve levels off."""

    headline: str
    keep: int | None
    points: list[Point]
    least: int | None = None


def verdict_on(features: Contents, shifts: Mapping[str, float]) -> Verdict:
    """`shifts` gives each feature's drift, if it was measured."""
    found, count = features.findings, len(features)
    if not count and not found.model:
        return Verdict("No feature was found", None, [*_why_nothing(found)])
    is_searched = not found.model and any(feature.stage != "defined" for feature in features.features)
    least, keep = _advice(found, count) if is_searched else (None, None)
    points = [*_gain(found.holdout), *_time_safety(features), *_drift(shifts)]
    if least and keep and least < keep:
        margin = f"The rest of the {keep:,} are a margin for small gains."
        points.append(Point("plain", f"On training folds, the first {least:,} do nearly as well. {margin}"))
    if found.stopped_early:
        points.append(Point("doubt", "The search ran out of time. A longer one may find better features."))
    return Verdict(_headline(features, keep), keep, points, least)


def _headline(features: Contents, keep: int | None) -> str:
    found, count = features.findings, len(features)
    if found.model:
        return f"A predictor with {counted(found.model.variables, 'variable')}"
    if keep is None:
        return counted(count, "feature")
    if not keep:
        return "These features add nothing to the table's own columns"
    if keep < count:
        return f"Keep the first {keep:,} of {count:,} features" if keep > 1 else "Keep only the first feature"
    return f"Keep these {count:,} features" if count > 1 else "Keep this feature"


def _advice(found: Findings, count: int) -> tuple[int | None, int | None]:
    """The fewest features that do as well as any number of them, and the number to keep."""
    if found.enough is not None:
        return min(found.started + fewest(found.selection), count), min(found.enough, count)
    if found.holdout and found.holdout.curve:
        best = max(score for _, score in found.holdout.curve)
        least = next(size for size, score in found.holdout.curve if score + _SAME_SCORE >= best)
        return least, least
    return None, None


def _why_nothing(found: Findings) -> Iterator[Point]:
    yield from (Point("plain", note) for note in found.notes)
    if not found.candidates:
        yield Point("plain", "No formula was tried." if found.rows else "The set is empty.")
    if found.suspected:
        yield Point("doubt", "What was left out as a leak may have held the signal. See below.")


def _gain(holdout: Holdout | None) -> Iterator[Point]:
    if holdout is None:
        return
    before, after = holdout.without_features, holdout.with_features
    change = f"held-out {METRICS.get(holdout.metric, holdout.metric)} from {before:.3f} to {after:.3f}"
    if after <= before:
        yield Point("doubt", f"The features did not help on unseen rows: they take the {change}.")
    elif holdout.interval and holdout.interval[0] <= before:
        yield Point("doubt", f"The features lift the {change}, which may be chance on so few rows.")
    else:
        yield Point(
            "good", f"The features lift the {change}{', beyond chance' * bool(holdout.interval)}.", "gain"
        )


def _time_safety(features: Contents) -> Iterator[Point]:
    context, found = features.context, features.findings
    if suspects := [remark.subject for remark in found.suspected if remark.subject in features.formulas]:
        yield Point("doubt", f"Suspected of leaking the target, and still in the set: {', '.join(suspects)}.")
    assumed = sum(basis(context, formula) == "assumed" for formula in features.formulas.values())
    if context.cutoff is None:
        if len(context.schema.tables) > 1:
            yield Point("plain", "There is no cutoff, so the features read all related rows, however late.")
    elif assumed:
        share = f"{assumed:,} of {counted(len(features), 'feature')} {'reads' if assumed == 1 else 'read'}"
        score = found.holdout and found.holdout.dated_only
        rest = "" if score is None else f" The dated features alone score {score:.3f}."
        yield Point(
            "doubt", f"{share} values that are only assumed not to have changed since the cutoff.{rest}"
        )
    elif features.features:
        yield Point("good", f"All that the features read is dated before each row's {context.cutoff}.")


def _drift(shifts: Mapping[str, float]) -> Iterator[Point]:
    if drifted := sum(shift >= DRIFTED for shift in shifts.values()):
        verb = "has" if drifted == 1 else "have"
        yield Point("doubt", f"{counted(drifted, 'feature')} {verb} drifted far from the training rows.")
    elif shifts:
        yield Point("good", "No feature has drifted far from the training rows.")
