"""What gives formulas their meaning: the tables, the root and its time rules."""

from msgspec import Struct

from sqlfe.schema import Schema


class Context(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`cutoff` and `target` are columns of `root`. A label is known `horizon_seconds` after its cutoff."""

    schema: Schema
    root: str
    cutoff: str | None = None
    target: str | None = None
    horizon_seconds: float | None = None

    def time_of(self, table: str) -> str | None:
        """The column that hides rows of `table` from earlier cutoffs, if any does."""
        return self.schema.table(table).time if self.cutoff else None
