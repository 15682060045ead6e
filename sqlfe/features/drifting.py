"""Whether the features' values are still spread as they were in training. The engine does the counting."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import pairwise

import pyarrow as pa
from msgspec.structs import replace
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.forms import form
from sqlfe.compiler.syntax import Sql, fill, literal
from sqlfe.errors import TaskError
from sqlfe.features.applying import TransformJob
from sqlfe.features.distribution import Distribution, distribution_of, shift, shift_beyond_growth
from sqlfe.features.records import Feature
from sqlfe.formula.growth import grows, moves
from sqlfe.schema import Storage

DRIFT = pa.schema(
    {"name": pa.string()}
    | dict.fromkeys(("shift", "null_share_then", "null_share_now"), pa.float64())
    | {"grows": pa.bool_()}
)
# From this many rows, chance adds about 0.0001 to a shift.
_BASELINE_ROWS = 100_000


def drift(job: TransformJob, features: Sequence[Feature]) -> pa.Table:
    before = {feature.name: feature.distribution for feature in features if feature.distribution}
    if lacking := [feature.name for feature in features if feature.name not in before]:
        raise TaskError(
            f"{', '.join(lacking[:3])}{', ...' * (len(lacking) > 3)}: no training distribution was saved to "
            "compare with. Record one from the rows that the model was trained on, with "
            "features.with_baseline(wh, where=...) or `sqlfe baseline`, and save the result."
        )
    moving = {f.name: f.formula for f in features if before[f.name].cuts and moves(job.context, f.formula)}
    counts = {"rows": fill("COUNT(*)")}
    for position, (name, then) in enumerate(before.items()):
        for number, test in enumerate(_tests(syntax.column(name), then)):
            counts[f"n{position}_{number}"] = fill("COUNT(CASE WHEN $x THEN 1 END)", x=test)
    for position, name in enumerate(moving):
        counts[f"far{position}"] = fill(
            "COUNT(CASE WHEN ABS($x) > $reach THEN 1 END)",
            x=syntax.column(name),
            reach=literal(before[name].reach),
        )
    with _computed(job) as query:
        answers = job.wh.engine.fetch(syntax.select(counts, query)).to_pylist()[0]
    rows, *found = answers.values()
    _require_rows(rows)
    far = {name: answers[f"far{position}"] for position, name in enumerate(moving)}
    results = []
    for name, then in before.items():
        *passed, known = found[: len(then.counts) - 1]
        del found[: len(then.counts) - 1]
        if then.cuts:
            passed = [high - low for low, high in pairwise([0, *passed])]
        now = replace(then, counts=(*passed, known - sum(passed), rows - known))
        index = (
            shift_beyond_growth(then, now, far[name], rises=grows(job.context, moving[name]))
            if name in moving
            else shift(then, now)
        )
        row = (name, index, then.null_share, now.null_share, name in moving)
        results.append(dict(zip(DRIFT.names, row, strict=True)))
    return pa.Table.from_pylist(results, DRIFT)


def with_baseline(job: TransformJob, features: Sequence[Feature]) -> tuple[Feature, ...]:
    """`features` with their distributions on the job's rows, or on a sample of many."""
    engine, names = job.wh.engine, [feature.name for feature in features]
    with _computed(job) as query:
        stored = engine.store(query)
        _require_rows(rows := engine.count(syntax.select({"one": literal(1)}, stored)))
        own = [
            syntax.column(n)
            for n, kind in engine.describe(stored).items()
            if n not in names and kind is not Storage.OTHER
        ]
        draw = form("fingerprint", engine.dialect, values=own)
        drawn = fill(
            "ABS($draw % $rows) < $most", draw=draw, rows=literal(rows), most=literal(_BASELINE_ROWS)
        )
        sample = syntax.select({name: syntax.column(name) for name in names}, stored, where=[drawn])
        values = engine.fetch(sample) if names else {}
    return tuple(replace(feature, distribution=distribution_of(values[feature.name])) for feature in features)


def _computed(job: TransformJob) -> AbstractContextManager[exp.Select]:
    """One machine computes features in runs that fit in its memory. A cluster needs no order."""
    return job.unordered() if job.wh.engine.is_distributed else job.ordered()


def _tests(x: Sql, bins: Distribution) -> list[Sql]:
    """One for each cut or value, and then one for all known values."""
    return [
        *(fill("$x <= $y", x=x, y=literal(cut)) for cut in bins.cuts),
        *(fill("$x = $y", x=x, y=literal(value)) for value in bins.values),
        fill("$x IS NOT NULL", x=x),
    ]


def _require_rows(rows: int) -> None:
    if not rows:
        raise TaskError("There are no rows to look at. Check `where` and `rows`.")
