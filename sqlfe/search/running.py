"""A whole search, from a question to the contents of a feature set."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from sqlfe import progress
from sqlfe.computing.shapes import with_shapes
from sqlfe.errors import TaskError
from sqlfe.features import requirements
from sqlfe.features.contents import Contents
from sqlfe.features.records import Feature, Findings, Holdout
from sqlfe.formula.basis import basis
from sqlfe.formula.nodes import Node
from sqlfe.garbage import seldom_collected
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from sqlfe.question import Question
from sqlfe.scoring.linear import one_thread
from sqlfe.search import results
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.candidates.pool import GIVEN, NATIVE, Entry, Pool, best_first
from sqlfe.search.options import Options
from sqlfe.search.selection import holdout
from sqlfe.search.selection.bayes import BAYES, predictor_of, resampled
from sqlfe.search.selection.forward import select
from sqlfe.search.stages.stage import Report, Stage, run_stages
from sqlfe.search.task import sampling, splitting
from sqlfe.search.task.deadline import Deadline
from sqlfe.search.task.labels import read_labels
from sqlfe.search.task.models import check_suits
from sqlfe.search.task.splitting import HoldoutSplit
from sqlfe.search.task.task import Task
from sqlfe.warehouse import Warehouse

# The held-out score is also given for these numbers of features.
_CURVE = (1, 3, 10, 30)
# The held-out model is fitted several times, so it reads only the best of a wide root's columns.
_MAX_NATIVE = 200
# A cautious pace for fitting, by which a time budget bounds the rows.
_CELLS_PER_SECOND = 1_000_000


def search(wh: Warehouse, question: Question, options: Options, given: Sequence[Feature] = ()) -> Contents:
    """The `given` features, measured afresh, and after them those that the stages find to help."""
    context, model, deadline = question.context, options.model, Deadline(options.time_budget)
    if question.target is None:
        raise TaskError("A search needs a target: a column of the table, or a SQL expression over it.")
    requirements.reads(context, (feature.formula for feature in given))
    entity, weight = options.columns(wh, context)
    excluded = question.excluded | ({(context.root, weight)} if weight else set())
    with progress.shown(), wh.engine.scratch(), one_thread(), seldom_collected():
        progress.advance("Reading", 0)
        most = round((options.sample_rows or sampling.MAX_EXAMPLES) / (1 - min(options.holdout, 0.5)))
        labelled, total = read_labels(
            wh,
            context,
            question.target,
            question.where,
            options.task,
            most,
            options.seed,
            entity=entity,
            weight=weight,
        )
        check_suits(model, bool(labelled.classes))
        notes = results.notes_on_target(labelled) if options.task is None else []
        if once := splitting.one_per_entity(labelled):
            labelled = once
            notes.append(
                "An entity's rows nearly always share one label, so each entity was learned from once."
            )
        parts = splitting.split(labelled, options.holdout)
        root = Scope(JoinGraph(wh, context, excluded), context.root)
        stages = options.stages_for(root)
        learning = resampled(parts.learning) if model == BAYES else parts.learning
        reach = root if stages or given else replace(root, depth_left=0)
        sample = sampling.affordable(learning, parts.held, reach, total, options.sample_rows)
        parts = parts._replace(learning=sample.learning, held=sample.held)
        costs = sample.costs.granting(feature.formula for feature in given)
        evaluator = Evaluator(sample.learning.examples, sample.profiler, costs)
        judge = "trees" if model == BAYES else model
        task = Task(
            sample.learning, sample.graph, judge, options.seed, len(stages), deadline, sample.design_effect
        )
        pool, report = _searched(Pool(task, evaluator), stages, given)
        progress.advance("Selecting", 0)
        chosen, pool, findings = _selected(pool, options, parts)
        features = results.with_distributions(pool, results.features_of(pool, given, chosen))
        own = results.with_distributions(pool, results.described(best_first(pool.native), context))

    notes += sample.notes
    if deadline.stopped_early:
        notes.append(
            f"The search stopped early to keep within {options.time_budget:g} s. These are the best so far."
        )
    if options.holdout and findings.holdout is None:
        notes.append("There is no held-out score: too few rows or classes were held out, or time ran out.")
    if stages and given:
        notes += results.notes_on_changes(given, features)
    elif stages and not chosen:
        notes.append(
            f"No feature was kept: of {report.tried:,} formulas tried on {len(task.y):,} rows, "
            "none tells enough about the target, beside the table's own columns, to pay for its complexity."
        )
    context = requirements.narrowed(context, (feature.formula for feature in features))
    context = with_shapes(wh, context, (feature.formula for feature in features))
    findings = structs.replace(
        findings,
        task="classification" if task.classes else "regression",
        classes=task.classes,
        rows=len(task.y),
        labelled_rows=total,
        candidates=report.tried,
        stopped_early=deadline.stopped_early,
        skipped=tuple(results.skipped(pool)),
        suspected=(*question.suspected, *results.suspects(pool, features + own)),
        cautions=question.cautions,
        interactions=tuple(report.pairs),
        notes=tuple(notes),
        entity=labelled.entity,
        weight=weight,
        started=len(given),
    )
    return Contents(context, features, own, findings)


def _searched(pool: Pool, stages: Sequence[Stage], given: Sequence[Feature]) -> tuple[Pool, Report]:
    task = pool.task
    with task.deadline.enforced(pool.evaluator.engine, searching=True):
        own: dict[Node, float] = dict.fromkeys(task.root().own_columns, task.base_price)
        pool = pool.plus(pool.scored(own, NATIVE, informative_only=False))
        written = {feature.formula: task.base_price for feature in given}
        pool = pool.plus(pool.scored(written, GIVEN, informative_only=False))
        return run_stages(pool, stages)
    return pool, Report()


def _selected(pool: Pool, options: Options, parts: HoldoutSplit) -> tuple[list[Entry], Pool, Findings]:
    """The entries to add, the pool with a predictor's terms, and the findings about the choice."""
    most = options.max_features
    most = most if most is None or most == "auto" else max(most - len(pool.given), 0)
    if options.model == BAYES:
        weighing, scores = predictor_of(pool, None if most == "auto" else most, parts)
        return weighing.built, pool.plus(weighing.entries), Findings(holdout=scores, model=weighing.model)
    (chosen, curve), scores = select(pool, most), None
    if parts.held is not None:
        progress.advance("Scoring held-out rows", 0)
        with pool.task.deadline.enforced(pool.evaluator.engine, searching=False):
            scores = _held_out(pool, [*pool.given, *chosen], parts)
    return chosen, pool, Findings(holdout=scores, selection=curve)


def _held_out(pool: Pool, features: Sequence[Entry], parts: HoldoutSplit) -> Holdout | None:
    """None if time is up, or if the held-out rows all have one target and so cannot tell models apart."""
    task, own = pool.task, [entry.formula for entry in best_first(pool.native)[:_MAX_NATIVE]]
    formulas = [*own, *(entry.formula for entry in features)]
    fits = max(len(formulas), 10) * (len(task.classes) if len(task.classes) > 2 else 1)
    rows = int(min(holdout.MAX_ROWS, (task.deadline.left() + 0.3) * _CELLS_PER_SECOND / fits))
    if rows < min(len(task.y), 200):
        return None
    between = [size for size in _CURVE if size < len(features) and not task.deadline.stopped_early]
    sizes = sorted({0, *between, len(features)})
    column_sets = [formulas[: len(own) + size] for size in sizes]
    if task.context.cutoff:
        column_sets.append([formula for formula in formulas if basis(task.context, formula) == "dated"])
    learned = {
        formula: values.take(slice(rows)) for formula, values in pool.evaluator.values(formulas).items()
    }
    parts = parts._replace(learning=parts.learning.take(slice(rows)))
    if (scores := holdout.held_out(parts, learned, column_sets, task.model, task.seed)) is None:
        return None
    found = scores.holdout(0, len(sizes) - 1, len(sizes) if task.context.cutoff else None)
    return structs.replace(found, curve=tuple((size, scores.score(n)) for n, size in enumerate(sizes)))
