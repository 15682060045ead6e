"""Everything a report says, as plain data. The page, the terminal and `--json` are views of it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa
from msgspec import Struct, convert
from msgspec.structs import replace

from sqlfe.errors import TaskError
from sqlfe.features import requirements
from sqlfe.features.contents import Contents
from sqlfe.features.records import Feature, Findings, Part
from sqlfe.formula.basis import basis
from sqlfe.formula.context import Context
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import description
from sqlfe.remarks import Remark
from sqlfe.report import time_rules
from sqlfe.report.rules import Heaviest, Rule, heaviest_of, rule_of
from sqlfe.report.values import value_labels
from sqlfe.report.verdict import Verdict, verdict_on
from sqlfe.schema import Relationship, Table
from sqlfe.warehouse import Note, Warehouse

CAUTIONS = ("strays", "undated", "caution")


class Drift(Struct, frozen=True):
    """A row of `FeatureSet.drift`."""

    shift: float
    null_share_then: float
    null_share_now: float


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
    basis: str
    rule: Rule | None
    heaviest: list[Heaviest]
    drift: Drift | None

    @property
    def headline(self) -> str:
        return (self.rule and self.rule.title) or self.description


class TableUse(Struct, frozen=True):
    """A table, the rule that hides its future, and how many features read it and each of its columns.

    Each of `late_columns` reads as NULL, or as its value in `first_values`, until the time that it maps to.
    """

    name: str
    time_rule: str
    late_columns: dict[str, str]
    features: int
    columns: dict[str, int]
    rows: int | None
    first_values: dict[str, float | str] = {}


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
    verdict: Verdict

    @property
    def subject(self) -> str:
        return f"{self.table}.{self.target}" if self.target else self.table

    @property
    def left_out(self) -> list[Remark]:
        """The suspected leaks that nothing reads."""
        kept = {row.name for row in self.features + self.native}
        gone = (remark for remark in self.findings.suspected if remark.subject not in kept)
        return [replace(remark, reason=remark.cause) for remark in gone]

    @property
    def suspects(self) -> list[Remark]:
        """The features and own columns that are suspected, and still there."""
        kept = {row.name for row in self.features + self.native}
        return [remark for remark in self.findings.suspected if remark.subject in kept]

    @property
    def selection(self) -> list[tuple[int, float]]:
        return [(self.findings.started + step.features, step.saved) for step in self.findings.selection]

    @property
    def notes(self) -> list[str]:
        """Those that the verdict does not give."""
        given = {point.text for point in self.verdict.points}
        return [note for note in self.findings.notes if note not in given]

    @property
    def variables(self) -> list[Ranked]:
        """What the predictor uses, if there is one, most important first."""
        used = (row for row in self.features + self.native if row.importance is not None)
        return sorted(used, key=lambda row: -(row.importance or 0))


def summarize(features: Contents, wh: Warehouse | None = None, drift: pa.Table | None = None) -> Summary:
    context, notes = features.context, [] if wh is None else wh.notes
    drifts = {} if drift is None else _drifts(drift)
    ranked = _ranked(features.features, context, drifts)
    rules = time_rules.table_rules(context, features.formulas.values())
    found = features.findings
    noted = (remark(note) for note in notes if note.topic == "skipped")
    # Where both name a column, the search has the remedy too. A leak is listed once, among the leaks.
    skipped = {each.subject: each for each in (*noted, *found.skipped)}
    leaks = {each.subject for each in found.suspected}
    cautions = (remark(note) for note in notes if note.topic in CAUTIONS)
    return Summary(
        table=context.root,
        target=context.target,
        cutoff=context.cutoff,
        findings=found,
        features=ranked,
        native=_ranked(features.native, context, drifts),
        tables=[_use(table, rules[table.name], context, ranked, wh) for table in context.schema.tables],
        relationships=context.schema.relationships,
        cautions=list(dict.fromkeys([*found.cautions, *cautions])),
        skipped=[each for subject, each in skipped.items() if subject not in leaks],
        verdict=verdict_on(features, {row.name: row.drift.shift for row in ranked if row.drift}),
    )


def remark(note: Note) -> Remark:
    return Remark(qualified(note.table, note.columns), note.text)


def qualified(table: str, columns: Sequence[str]) -> str:
    """A table's columns as the command line takes them.

    >>> qualified("lines", ["order_id", "number"])
    'lines.order_id,number'
    """
    return f"{table}.{','.join(columns)}" if columns else table


def _drifts(table: object) -> dict[str, Drift]:
    if not isinstance(table, pa.Table) or not {"name", *Drift.__struct_fields__} <= set(table.column_names):
        raise TaskError("`drift` must be the table that `FeatureSet.drift` gives.")
    return {row["name"]: convert(row, Drift) for row in table.to_pylist()}


def _ranked(features: Sequence[Feature], context: Context, drifts: Mapping[str, Drift]) -> list[Ranked]:
    reads = requirements.reads_of_each(context, (feature.formula for feature in features))
    return [_row(f, read, context, drifts.get(f.name)) for f, read in zip(features, reads, strict=True)]


def _row(feature: Feature, reads: dict[str, list[str]], context: Context, drift: Drift | None) -> Ranked:
    labels = value_labels(feature, context)
    return Ranked(
        name=feature.name,
        description=description(feature.formula),
        formula=notation(feature.formula),
        stage=feature.stage,
        type=feature.formula.kind.value,
        level=feature.level,
        construction_cost=feature.construction_cost,
        parts=tuple(replace(part, label=label) for part, label in zip(feature.parts, labels, strict=True)),
        reads=reads,
        weight=feature.term.weight if feature.term else None,
        importance=feature.term.importance if feature.term else None,
        basis=basis(context, feature.formula),
        rule=rule_of(feature, context),
        heaviest=heaviest_of(feature.formula),
        drift=drift,
    )


def _use(
    table: Table, rule: str, context: Context, ranked: Sequence[Ranked], wh: Warehouse | None
) -> TableUse:
    readers = [feature.reads[table.name] for feature in ranked if table.name in feature.reads]
    return TableUse(
        name=table.name,
        time_rule=rule,
        late_columns=time_rules.late_columns(table, context),
        features=len(readers),
        columns=dict(Counter(column for columns in readers for column in columns).most_common()),
        rows=wh.rows(table.name) if wh is not None and table.name in wh.tables else None,
        first_values={field.name: field.first for field in table.fields if field.first is not None},
    )
