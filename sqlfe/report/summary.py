"""Everything a report says, as plain data. The page, the terminal and `--json` are views of it."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from sqlfe.features import requirements
from sqlfe.features.feature_set import FeatureSet
from sqlfe.features.records import Feature, Findings, Part, Remark
from sqlfe.formula.context import Context
from sqlfe.formula.wording import description, notation
from sqlfe.schema import Relationship, Role, Table
from sqlfe.warehouse import Note, Warehouse

METRICS = {"auc": "AUC", "r2": "R²"}
CAUTIONS = ("strays", "undated", "caution")


class Ranked(Struct, frozen=True):
    """A feature, or a column of the root. `reads` maps each table to the columns it needs.

    `weight` and `importance` are set if a predictor uses it.
    """

    name: str
    description: str
    formula: str
    stage: str
    type: str
    level: float
    construction_cost: float
    parts: tuple[Part, ...]
    reads: dict[str, list[str]]
    weight: float | None
    importance: float | None


class TableUse(Struct, frozen=True):
    """A table, the rule that hides its future, and how many features read it and each of its columns.

    Each of `late_columns` reads as NULL until the time column that it maps to.
    """

    name: str
    time_rule: str
    late_columns: dict[str, str]
    features: int
    columns: dict[str, int]
    rows: int | None


class Summary(Struct, frozen=True):
    """`cautions` and `skipped` include what the warehouse noted, if it was at hand."""

    table: str
    target: str | None
    cutoff: str | None
    findings: Findings
    features: list[Ranked]
    native: list[Ranked]
    tables: list[TableUse]
    relationships: tuple[Relationship, ...]
    cautions: list[Remark]
    skipped: list[Remark]

    @property
    def variables(self) -> list[Ranked]:
        """What the predictor uses, if there is one, most important first."""
        used = (row for row in self.features + self.native if row.importance is not None)
        return sorted(used, key=lambda row: -(row.importance or 0))


def summarize(features: FeatureSet, wh: Warehouse | None = None) -> Summary:
    context, notes = features.context, [] if wh is None else wh.notes
    ranked = _ranked(features.features, context)
    # Where the search and the warehouse both name a column, the warehouse knows the closer reason.
    skipped = [*features.findings.skipped, *(remark(note) for note in notes if note.topic == "skipped")]
    cautions = (remark(note) for note in notes if note.topic in CAUTIONS)
    return Summary(
        table=context.root,
        target=context.target,
        cutoff=context.cutoff,
        findings=features.findings,
        features=ranked,
        native=_ranked(features.native, context),
        tables=[_use(table, context, ranked, wh) for table in context.schema.tables],
        relationships=context.schema.relationships,
        cautions=list(dict.fromkeys([*features.findings.cautions, *cautions])),
        skipped=list({each.subject: each for each in skipped}.values()),
    )


def remark(note: Note) -> Remark:
    return Remark(qualified(note.table, note.columns), note.text)


def qualified(table: str, columns: Sequence[str]) -> str:
    """A table's columns as the command line takes them.

    >>> qualified("lines", ["order_id", "number"])
    'lines.order_id,number'
    """
    return f"{table}.{','.join(columns)}" if columns else table


def _ranked(features: Sequence[Feature], context: Context) -> list[Ranked]:
    return list(map(_row, features, requirements.reads_of_each(context, (f.formula for f in features))))


def _row(feature: Feature, reads: dict[str, list[str]]) -> Ranked:
    return Ranked(
        name=feature.name,
        description=description(feature.formula),
        formula=notation(feature.formula),
        stage=feature.stage,
        type=feature.formula.kind.value,
        level=feature.level,
        construction_cost=feature.construction_cost,
        parts=feature.parts,
        reads=reads,
        weight=feature.term.weight if feature.term else None,
        importance=feature.term.importance if feature.term else None,
    )


def _use(table: Table, context: Context, ranked: Sequence[Ranked], wh: Warehouse | None) -> TableUse:
    readers = [feature.reads[table.name] for feature in ranked if table.name in feature.reads]
    return TableUse(
        name=table.name,
        time_rule=_time_rule(table, context),
        late_columns=_late_columns(table, context) if context.cutoff else {},
        features=len(readers),
        columns=dict(Counter(column for columns in readers for column in columns).most_common()),
        rows=wh.rows(table.name) if wh is not None and table.name in wh.tables else None,
    )


def _late_columns(table: Table, context: Context) -> dict[str, str]:
    clock = context.cutoff if table.name == context.root else table.time
    times = {f.name: f.name for f in table.fields if f.role is Role.TIME and f.name != clock}
    return times | {f.name: f.known_at for f in table.fields if f.known_at}


def _time_rule(table: Table, context: Context) -> str:
    if context.cutoff is None:
        return "no cutoff: all rows"
    if table.name == context.root:
        return f"cutoff: {context.cutoff}"
    if table.time:
        return f"{table.time} < cutoff"
    parents = (link.parent for link in context.schema.relationships if link.child == table.name)
    dated = dict.fromkeys(parent for parent in parents if context.time_of(parent))
    return f"undated, follows {', '.join(dated)}" if dated else "undated: all rows"
