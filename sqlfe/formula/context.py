"""What gives formulas their meaning: the tables, the root and its time rules."""

from datetime import timedelta

from msgspec import Struct

from sqlfe.durations import Duration, Months
from sqlfe.schema import Schema


class Context(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`cutoff` and `target` are columns of `root`. A label is known `horizon_seconds` after its cutoff.

    The root's columns that are known only `later` are not handed back beside the features.
    `cutoffs_each` gives the routes whose keys have many cutoffs. It chooses a plan, and changes no value.
    """

    schema: Schema
    root: str
    cutoff: str | None = None
    target: str | None = None
    horizon_seconds: float | None = None
    later: tuple[str, ...] = ()
    cutoffs_each: tuple[tuple[str, int], ...] = ()
    # A horizon of calendar months, of which `horizon_seconds` is then the longest that it can be.
    horizon_months: int = 0
    # Whether the schema holds the verdicts of the leak tests. Version 0.1.0 had none.
    audited: bool = False

    @property
    def horizon(self) -> Duration | None:
        """As `discover` takes it."""
        if self.horizon_months:
            return str(Months(self.horizon_months))
        return timedelta(seconds=self.horizon_seconds) if self.horizon_seconds else None

    @property
    def zone(self) -> str | None:
        """The cutoff's time zone, in which days end. None is UTC."""
        return self.schema.table(self.root).field(self.cutoff).zone if self.cutoff else None

    def time_of(self, table: str) -> str | None:
        """The column that hides rows of `table` from earlier cutoffs, if any does."""
        return self.schema.table(table).time if self.cutoff else None
