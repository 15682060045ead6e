"""How a search runs, apart from what it is asked: the user's settings, checked, and their defaults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlfe.errors import TaskError
from sqlfe.formula.context import Context
from sqlfe.paths.scopes import Scope
from sqlfe.search.candidates.time_values import CALENDAR
from sqlfe.search.selection.bayes import BAYES, default_bayes_stages
from sqlfe.search.stages import aggregates
from sqlfe.search.stages.aggregates import Aggregates
from sqlfe.search.stages.guided import Guided
from sqlfe.search.stages.interactions.stage import default_stage
from sqlfe.search.stages.stage import Stage
from sqlfe.search.task.settings import check_choice, check_number, check_whole
from sqlfe.warehouse import Warehouse

# The stages to run, or a function that makes them out of the default ones.
Stages = Sequence[Stage] | Callable[[list[Stage]], Sequence[Stage]]
MaxFeatures = int | Literal["auto"] | None

# Up to these sizes, the formulas that are drawn blindly take about a second.
_FEW_RELATED_ROWS = 500_000
_FEW_ROOT_ROWS = 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """As in `discover`."""

    task: str | None = None
    model: Any = "trees"
    stages: Stages | None = None
    max_features: MaxFeatures = "auto"
    holdout: float = 0.2
    sample_rows: int | None = None
    time_budget: float | None = None
    seed: int = 0
    entity: str | Sequence[str] | None = None
    weight: str | None = None

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("task", self.task, ("classification", "regression"))
        if not hasattr(self.model, "fit"):
            check_choice("model", self.model, ("trees", "linear", BAYES))
        if self.stages is not None and (isinstance(self.stages, type) or not callable(self.stages)):
            _check_stages(self.stages)
        if isinstance(self.max_features, str) and self.max_features != "auto":
            raise TaskError(
                f'max_features must be a whole number, "auto" or None, not {self.max_features!r}.'
            )
        if self.max_features != "auto":
            check_whole("max_features", self.max_features, 0, optional=True)
        check_whole("sample_rows", self.sample_rows, 2, optional=True)
        check_whole("seed", self.seed, 0, 2**31 - 1)
        check_number("holdout", self.holdout, 0, 1)
        if self.time_budget is not None:
            check_number("time_budget", self.time_budget, 0)

    def stages_for(self, root: Scope) -> Sequence[Stage]:
        if self.stages is not None and not callable(self.stages):
            return self.stages
        stages = (self.stages or list)(default_stages(root, self.model))
        _check_stages(stages)
        return stages

    def columns(self, wh: Warehouse, context: Context) -> tuple[list[str], str | None]:
        """The root's columns for the entity and for the weight, as the table spells them."""

        def spelt(setting: str, name: object) -> str:
            if not isinstance(name, str):
                raise TaskError(f"`{setting}` takes the name of a column of {context.root!r}, not {name!r}.")
            if (name := wh.column_name(context.root, name)) == context.target:
                raise TaskError(f"The target {name!r} cannot also be the {setting}.")
            return name

        names = self.entity if isinstance(self.entity, list | tuple) else [self.entity]
        entity = [] if self.entity is None else [spelt("entity", name) for name in names]
        weight = None if self.weight is None else spelt("weight", self.weight)
        if weight and not (storage := wh.columns(context.root)[weight]).is_number:
            raise TaskError(f"The weight {context.root}.{weight} holds {storage}. It must hold numbers.")
        return entity, weight


def default_stages(root: Scope, model: Any) -> list[Stage]:
    if model == BAYES:
        return default_bayes_stages(root)
    related = sum(root.graph.wh.rows(child.scope.table) for child in root.children)
    # Nobody sums weekdays. Guided tests the parts of a time, and reads those of the root.
    plain = [name for name in aggregates.OPERATORS if name not in CALENDAR]
    # Without a cutoff Guided has less to offer, and breadth pays wherever it is cheap.
    if root.graph.context.cutoff is None and related <= _FEW_RELATED_ROWS:
        candidates = 800 if root.graph.wh.rows(root.table) <= _FEW_ROOT_ROWS else 400
        return [Aggregates(candidates, plain, rounded=True), Guided(), default_stage(root, model)]
    # These two cost ten sums each, and Guided tries the few that are likely to matter.
    cheap = [name for name in plain if name not in ("Median", "CountDistinct")]
    return [Aggregates(candidates=100, operators=cheap, rounded=True), Guided(), default_stage(root, model)]


def _check_stages(stages: object) -> None:
    if not isinstance(stages, Sequence) or any(
        not isinstance(s, Stage) or isinstance(s, type) for s in stages
    ):
        raise TaskError(
            f"`stages` must be a list such as [sqlfe.Aggregates(), sqlfe.Guided()], not {stages!r}."
        )
