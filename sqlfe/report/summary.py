"""Everything a report says, as plain data. The page, the terminal and `--json` are views of it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sqlfe.features import requirements
from sqlfe.features.feature_set import FeatureSet
from sqlfe.features.records import Feature, Findings, Part, Remark
from sqlfe.formula.context import Context
from sqlfe.formula.wording import description, notation
from sqlfe.schema import Relationship, Table
from sqlfe.warehouse import Note, Warehouse

METRICS = {"auc": "AUC", "r2": "R²"}
_CAUTIONS = ("strays", "undated", "caution")


class Ranked(Struct, frozen=True):
    """A feature, or a column of the root. `reads` maps each table to the columns it needs."""

    name: str
    description: str
    formula: str
    stage: str
    type: str
    level: float
    construction_cost: float
    parts: tuple[Part, ...]
    reads: dict[str, list[str]]


class TableUse(Struct, frozen=True):
    """A table, the rule that hides its future, and how many features read it and each of its columns."""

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


def summarize(features: FeatureSet, wh: Warehouse | None = None) -> Summary:
    context, notes = features.context, [] if wh is None else wh.notes
    ranked = [_ranked(feature, context) for feature in features.features]
    return Summary(
        table=context.root,
        target=context.target,
        cutoff=context.cutoff,
        findings=features.findings,
        features=ranked,
        native=[_ranked(column, context) for column in features.native],
        tables=[_use(table, context, ranked, wh) for table in context.schema.tables],
        relationships=context.schema.relationships,
        cautions=[remark(note) for note in notes if note.topic in _CAUTIONS],
        skipped=[*features.findings.skipped, *(remark(note) for note in notes if note.topic == "skipped")],
    )


def remark(note: Note) -> Remark:
    return Remark(qualified(note.table, note.columns), note.text)


def qualified(table: str, columns: Sequence[str]) -> str:
    """A table's columns as the command line takes them.

    >>> qualified("lines", ["order_id", "number"])
    'lines.order_id,number'
    """
    return f"{table}.{','.join(columns)}" if columns else table


def late_columns(table: Table) -> dict[str, str]:
    """Each column that reads as NULL for a while, and the time column that says until when."""
    return {field.name: field.known_at for field in table.fields if field.known_at}


def _ranked(feature: Feature, context: Context) -> Ranked:
    reads: Mapping[str, set[str]] = requirements.reads(context, [feature.formula]).columns_read
    return Ranked(
        name=feature.name,
        description=description(feature.formula),
        formula=notation(feature.formula),
        stage=feature.stage,
        type=feature.formula.kind.value,
        level=feature.level,
        construction_cost=feature.construction_cost,
        parts=feature.parts,
        reads={table: sorted(columns) for table, columns in reads.items()},
    )


def _use(table: Table, context: Context, ranked: Sequence[Ranked], wh: Warehouse | None) -> TableUse:
    readers = [feature.reads[table.name] for feature in ranked if table.name in feature.reads]
    return TableUse(
        name=table.name,
        time_rule=_time_rule(table, context),
        late_columns=late_columns(table) if context.cutoff else {},
        features=len(readers),
        columns=dict(Counter(column for columns in readers for column in columns).most_common()),
        rows=wh.rows(table.name) if wh is not None and table.name in wh.tables else None,
    )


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
