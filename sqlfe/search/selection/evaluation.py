"""Scoring finished feature sets on labelled rows, with no search."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import structs

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import Sql, fill, literal
from sqlfe.errors import SchemaError, TaskError, suggest
from sqlfe.features.applying import TransformJob
from sqlfe.features.comparison import Comparison
from sqlfe.features.contents import Contents
from sqlfe.features.defining import STAGE
from sqlfe.features.predictions import Predictions
from sqlfe.features.records import Holdout, Model, last_searched
from sqlfe.formula.basis import basis
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.formula.printing import notation
from sqlfe.question import Question
from sqlfe.scoring.linear import one_thread
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.selection import holdout
from sqlfe.search.selection.holdout import Scores
from sqlfe.search.task import splitting
from sqlfe.search.task.labels import Labelled, read_labels
from sqlfe.warehouse import Warehouse
from sqlfe.warehouse.samples import in_days

# Other rows are learned from only if they are at least this many for each one that is scored.
_LEARNING_SHARE = 0.25
# More are read than a model takes, as the later ones are then left out.
_ROWS_READ = 4 * holdout.MAX_ROWS
# Times in days that are closer than this are one time.
_INSTANT = 1e-6


class Trial(NamedTuple):
    """Sets of formulas to fit a model on. If `features` hold a predictor, it stands in for the last model."""

    features: Contents
    context: Context
    column_sets: Sequence[Sequence[Node]]


def last_cutoff(wh: Warehouse, question: Question) -> float | None:
    """Of the question's labelled rows, in days."""
    context = question.context
    if not context.cutoff or question.target is None:
        return None
    query = syntax.select(
        {"last": fill("MAX($x)", x=_cutoff_days(wh, context))},
        syntax.aliased(wh.source(context.root), context.root),
        where=[fill("$y IS NOT NULL", y=question.target), *filter(None, [question.where])],
    )
    return wh.engine.fetch(query)[0][0].as_py()


def _cutoff_days(wh: Warehouse, context: Context) -> Sql:
    name = wh.column_name(context.root, str(context.cutoff))
    return in_days(syntax.column(name), wh.columns(context.root)[name], wh.engine.dialect)


def evaluate(wh: Warehouse, features: Contents, where: str | None) -> Holdout:
    context, own = features.context, [column.formula for column in features.native]
    every = [*own, *features.formulas.values()]
    dated = [[formula for formula in every if basis(context, formula) == "dated"]]
    dated = dated if context.cutoff and not features.findings.model else []
    scores = _scores(wh, features, where, [Trial(features, context, [own, *dated, every])])
    found = scores.holdout(0, -1, 1 if dated else None)
    curve = {0: found.without_features, len(features): found.with_features}
    return structs.replace(found, curve=tuple(curve.items()))


def compare(wh: Warehouse, ours: Contents, theirs: Contents, where: str | None) -> Comparison:
    """Each set keeps its own rules of time. Both models also get the root's columns."""
    asking = ours if ours.context.target else theirs
    own = [column.formula for column in asking.native]
    trials: list[Trial] = []
    for features in (ours, theirs):
        context, formulas = features.context, list(features.formulas.values())
        if context.target is None:
            context = structs.replace(context, target=asking.context.target)
        known = {field.name for field in context.schema.table(context.root).fields if not field.withheld}
        shared = [formula for formula, column in zip(own, asking.native, strict=True) if column.name in known]
        trials.append(Trial(features, context, [[*shared, *formulas]]))
    scores = _scores(wh, asking, where, trials)
    return Comparison(
        *(scores.metric, scores.split, scores.rows, scores.score(0), scores.score(1)),
        *scores.difference(0, 1),
        _only_in(ours, theirs),
        _only_in(theirs, ours),
    )


def _only_in(features: Contents, other: Contents) -> dict[str, str]:
    others = set(other.formulas.values())
    return {name: notation(formula) for name, formula in features.formulas.items() if formula not in others}


def _scores(wh: Warehouse, asking: Contents, where: str | None, trials: Sequence[Trial]) -> Scores:
    """Of each set of formulas in turn, all on the same rows."""
    if asking.context.target is None:
        raise TaskError("These features have no target to be scored against. Define them with `target`.")
    with ExitStack() as stack:
        stack.enter_context(one_thread())
        compilers = []
        for features, context, column_sets in trials:
            formulas = dict.fromkeys(chain(*column_sets, (c.formula for c in features.native if c.term)))
            job = TransformJob(
                wh, context, {f"__sqlfe_{n}": formula for n, formula in enumerate(formulas)}, where
            )
            compilers.append(stack.enter_context(job.checked())[0])
        until = last_searched(*(trial.features.findings.searched_until for trial in trials))
        condition, chosen, total = _chosen(wh, asking, where, until)
        learning, held, gap = _rows(wh, asking, condition, chosen)
        predicted: list[np.ndarray] = []
        for compiler, (features, _, column_sets) in zip(compilers, trials, strict=True):
            unseen = held and _with(held, compiler)
            scores = holdout.validated(_with(learning, compiler), column_sets, held=unseen)
            if scores is None:
                raise TaskError("The labelled rows are too few, or too much alike, to give a score.")
            predicted += scores.predicted
            if features.findings.model:
                predicted[-1] = _own_predictions(features, features.findings.model, scores)
    assert scores
    if seen := _seen(scores.held, total, until, [trial.features for trial in trials]):
        warnings.warn(f"{seen}, so the score may be too high. Score newer labels.", stacklevel=4)
    return replace(scores, predicted=predicted, gap=scores.gap or gap)


def _own_predictions(features: Contents, model: Model, scores: Scores) -> np.ndarray:
    """What a saved predictor gives for the scored rows, in the form that their metric takes."""
    classes, held = features.findings.classes, scores.held
    outputs = Predictions(features.context, features.features + features.native, model, classes)
    formulas = outputs.probabilities or [outputs.prediction]
    found = Evaluator(held.examples).values(formulas)
    columns = np.array([found[formula].data for formula in formulas])
    if not classes:
        return columns[0]
    codes = np.array([held.classes.index(name) if name in held.classes else -1 for name in classes])
    return columns[codes == 1].sum(axis=0) if scores.metric == "auc" else codes[columns.argmax(axis=0)]


def _with(labelled: Labelled, compiler: Compiler) -> Labelled:
    return replace(labelled, examples=replace(labelled.examples, template=compiler))


def _chosen(
    wh: Warehouse, asking: Contents, where: str | None, until: float | None
) -> tuple[Sql | None, Labelled, int]:
    """The condition on the rows to score, a sample of them, and their number. Without `where`, they are
    those after the day `until` which a search had rows, if there are such."""
    if where is None and until is not None:
        later = fill("$x > $until", x=_cutoff_days(wh, asking.context), until=literal(until + _INSTANT))
        with suppress(TaskError):  # There are none, or they all have one label.
            return later, *_read(wh, asking, later)
    condition = None if where is None else syntax.user_sql(where, "condition")
    return condition, *_read(wh, asking, condition)


def _seen(scored: Labelled, total: int, until: float | None, sets: Sequence[Contents]) -> str | None:
    """What shows that a search had the rows. Without cutoffs, only their `total` number can."""
    if until is not None and scored.times is not None:
        share = np.mean(scored.times <= until + _INSTANT)
        day = np.datetime64(int(until // 1), "D")
        return (
            f"{share:.0%} of the scored rows are from the period that was searched, up to {day}"
            if share
            else None
        )
    searched = (s.findings for s in sets if s.findings.model or any(f.stage != STAGE for f in s.features))
    if any(findings.labelled_rows == total for findings in searched):
        return f"These seem to be the {total:,} rows that were searched"
    return None


def _rows(
    wh: Warehouse, asking: Contents, condition: Sql | None, chosen: Labelled
) -> tuple[Labelled, Labelled | None, float]:
    """The rows to learn from, those to score, and the days between them. If no other rows came before
    the `chosen` ones, these serve for both, and are split as in a search."""
    if condition is None:
        return chosen, None, 0.0
    try:
        others = _read(wh, asking, fill("NOT COALESCE($x, FALSE)", x=condition))[0]
    except TaskError:  # There are none, or they all have one label.
        return chosen, None, 0.0
    gap = 0.0
    if others.times is not None and chosen.times is not None:
        gap, start = splitting.gap_of(others), chosen.times.min()
        others = others.take(
            np.flatnonzero((others.times < start) & (others.times <= start - gap + _INSTANT))
        )
    if len(others) < _LEARNING_SHARE * min(len(chosen), holdout.MAX_ROWS) or not np.ptp(others.y):
        return chosen, None, 0.0
    if chosen.classes:
        classes = tuple(dict.fromkeys((*others.classes, *chosen.classes)))
        codes = np.array([classes.index(name) for name in chosen.classes], chosen.y.dtype)
        others, chosen = replace(others, classes=classes), replace(chosen, classes=classes, y=codes[chosen.y])
    return others, chosen, gap


def _read(wh: Warehouse, asking: Contents, where: Sql | None) -> tuple[Labelled, int]:
    context, findings = asking.context, asking.findings
    target, present = str(context.target), wh.columns(context.root)
    was_stored = any(field.name == target for field in context.schema.table(context.root).fields)
    for name in filter(None, (target if was_stored else None, findings.weight, *findings.entity)):
        if name not in present:
            raise SchemaError(f"A score needs the column {context.root}.{name}. {suggest(name, present)}")
    label = syntax.column(target) if was_stored else syntax.user_sql(target, "target")
    today = structs.replace(context, schema=wh.schema)
    return read_labels(
        *(wh, today, label, where, findings.task or None, _ROWS_READ),
        seed=0,
        entity=findings.entity,
        weight=findings.weight,
    )
