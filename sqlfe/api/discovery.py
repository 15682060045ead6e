"""From a warehouse and a target to a feature set."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec import structs

from sqlfe.api.feature_set import FeatureSet
from sqlfe.durations import Duration
from sqlfe.errors import TaskError
from sqlfe.features.records import last_searched
from sqlfe.formula.context import Context
from sqlfe.question import ask
from sqlfe.search.options import MaxFeatures, Options, Stages
from sqlfe.search.running import search
from sqlfe.search.selection.evaluation import last_cutoff
from sqlfe.warehouse import Warehouse


def discover(
    wh: Warehouse,
    *,
    table: str,
    target: str,
    cutoff: str | Literal[False] | None = None,
    horizon: Duration | None = None,
    where: str | None = None,
    exclude: Iterable[str] = (),
    trust: Iterable[str] = (),
    entity: str | Sequence[str] | None = None,
    weight: str | None = None,
    start_from: FeatureSet | None = None,
    task: str | None = None,
    model: Any = "trees",
    stages: Stages | None = None,
    max_features: MaxFeatures = "auto",
    holdout: float = 0.2,
    sample_rows: int | None = None,
    time_budget: float | None = None,
    seed: int = 0,
) -> FeatureSet:
    """Find the features that predict `target`, a column of `table` or a SQL expression over it.

    Each row sees only what is dated strictly before its `cutoff` (False hides nothing), and earlier labels
    only once `horizon` has passed. Rows whose target is NULL, or that fail `where`, are not learned from.
    `exclude` lists "table" or "table.column"; `trust` lists columns to use though they look like leaks.
    `entity` names the columns whose rows belong together, and `weight` a column of sample weights.
    The features of `start_from` stay, first and under their names, and only what helps beside them is added.

    `model` is "trees", "linear", a scikit-learn estimator, or "bayes" (see `fit_predictor`). With
    `max_features="auto"` the result is the smallest set that scores as well as any. The `holdout` share of
    rows only serves to report a score. `sample_rows` sets how many rows are learned from, and
    `time_budget` is in seconds.
    """
    options = Options(
        task=task,
        model=model,
        stages=stages,
        max_features=max_features,
        holdout=holdout,
        sample_rows=sample_rows,
        time_budget=time_budget,
        seed=seed,
        entity=entity,
        weight=weight,
    )
    if start_from is not None and not isinstance(start_from, FeatureSet):
        raise TaskError(
            f"`start_from` takes a FeatureSet, such as define gives, not a {type(start_from).__name__}."
        )
    if start_from is not None and cutoff and horizon is None:
        horizon = start_from.context.horizon
    question = ask(wh, table, target, cutoff, horizon, where, exclude, trust)
    if start_from is not None:
        _require_same_rows(start_from.context, question.context)
    found = search(wh, question, options, () if start_from is None else start_from.features)
    until = last_searched(
        last_cutoff(wh, question), start_from.findings.searched_until if start_from else None
    )
    findings = structs.replace(found.findings, searched_until=until)
    return FeatureSet(found.context, found.features, found.native, findings)


def _require_same_rows(before: Context, now: Context) -> None:
    for setting, old, new in (("table", before.root, now.root), ("cutoff", before.cutoff, now.cutoff)):
        if old != new:
            raise TaskError(
                f"`start_from` was made with {setting}={old!r}, not {new!r}. Pass the same {setting}."
            )
