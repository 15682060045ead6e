"""What a stage is, and what comes of running several."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from sqlfe.features.records import Pair
from sqlfe.search.candidates.pool import Entry, Pool


class Report(NamedTuple):
    """What a stage may yield beside its candidates: how many formulas it has `tried`, and ranked `pairs`."""

    tried: int = 0
    pairs: Sequence[Pair] = ()


@runtime_checkable
class Stage(Protocol):
    """Returns its candidates. What it has yielded counts even if time runs out in a later query."""

    def run(self, pool: Pool) -> Iterable[Entry | Report] | None: ...


@runtime_checkable
class Preparing(Protocol):
    """A stage that can store its related rows before any stage runs, so that all share one join."""

    def prepare(self, pool: Pool) -> object: ...


def run_stages(pool: Pool, stages: Sequence[Stage]) -> tuple[Pool, Report]:
    """The pool with what each stage returns in turn, and their reports as one."""
    deadline, whole = pool.task.deadline, Report()
    for stage in stages[1:]:
        if isinstance(stage, Preparing):
            stage.prepare(pool)
    for stage in (stage for stage in stages if not deadline.is_up()):
        found: list[Entry | Report] = []
        with deadline.interruptible():
            found.extend(stage.run(pool) or ())
        report = next((each for each in reversed(found) if isinstance(each, Report)), Report())
        before, pool = pool, pool.plus(each for each in found if isinstance(each, Entry))
        tried = max(report.tried, len(pool.entries) - len(before.entries))
        whole = Report(whole.tried + tried, report.pairs or whole.pairs)
    return pool, whole
