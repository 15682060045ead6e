"""Choosing among features, renaming them, and uniting two sets."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from sqlfe.errors import FormulaError, SchemaError, TaskError, suggest
from sqlfe.features.records import Feature, Findings
from sqlfe.formula.context import Context
from sqlfe.formula.names import Namer
from sqlfe.schema import Schema, Table


def named(features: Sequence[Feature], names: str | Iterable[str]) -> list[Feature]:
    """The features called `names`, in that order."""
    by_name = {feature.name: feature for feature in features}
    wanted = list(dict.fromkeys([names] if isinstance(names, str) else names))
    for name in wanted:
        if name not in by_name:
            raise FormulaError(f"There is no feature {name!r}. {suggest(name, by_name)}")
    return [by_name[name] for name in wanted]


def findings_for(findings: Findings, before: Sequence[Feature], after: Sequence[Feature]) -> Findings:
    """What still holds once `before` has become `after`. Scores and models belong to the whole set."""
    names = {feature.formula: feature.name for feature in after}
    now = {feature.name: names.get(feature.formula) for feature in before}
    suspected = tuple(
        replace(remark, subject=subject)
        for remark in findings.suspected
        if (subject := now.get(remark.subject, remark.subject))
    )
    findings = replace(findings, suspected=suspected)
    return (
        findings
        if names.keys() == {f.formula for f in before}
        else replace(findings, holdout=None, model=None)
    )


def renamed(features: Sequence[Feature], names: Mapping[str, str]) -> tuple[Feature, ...]:
    named(features, names)
    for new in names.values():
        if not isinstance(new, str):
            raise FormulaError(f"A feature's name must be text, not {new!r}.")
    return tuple(replace(feature, name=names.get(feature.name, feature.name)) for feature in features)


def united(context: Context, first: Sequence[Feature], second: Sequence[Feature]) -> tuple[Feature, ...]:
    """`first`, then the formulas that only `second` has. A name that is taken gets a number."""
    formulas = {feature.formula for feature in first}
    new = [feature for feature in second if feature.formula not in formulas]
    own = context.schema.table(context.root).fields
    taken = {column.name.lower() for column in own} | {feature.name.lower() for feature in first}
    namer = Namer([*taken, *(feature.name for feature in new)])
    return (
        *first,
        *(replace(f, name=namer.fresh(f.name.lower())) if f.name.lower() in taken else f for f in new),
    )


def united_findings(
    ours: Findings,
    first: Sequence[Feature],
    theirs: Findings,
    second: Sequence[Feature],
    both: Sequence[Feature],
) -> Findings:
    """The first set's findings, and the second's warnings of leaks."""
    findings = findings_for(ours, first, both)
    suspected = dict.fromkeys((*findings.suspected, *findings_for(theirs, second, both).suspected))
    return replace(findings, suspected=tuple(suspected))


def common_context(first: Context, second: Context) -> Context:
    """The context in which the formulas of both keep their meaning."""
    for rule in ("root", "cutoff", "target", "horizon_seconds"):
        if (ours := getattr(first, rule)) != (theirs := getattr(second, rule)):
            raise TaskError(
                f"Feature sets must share their {rule} to be united, not {ours!r} and {theirs!r}."
            )
    tables = {table.name: table for table in first.schema.tables}
    for table in second.schema.tables:
        tables[table.name] = _common_table(tables.get(table.name, table), table)
    links = dict.fromkeys((*first.schema.relationships, *second.schema.relationships))
    return replace(first, schema=Schema(tuple(tables.values()), tuple(links)))


def _common_table(first: Table, second: Table) -> Table:
    remedy = "Find both feature sets on the same warehouse."
    if (first.time, first.key) != (second.time, second.key):
        raise SchemaError(f"The two feature sets give {first.name!r} another key or time column. {remedy}")
    fields = {field.name: field for field in first.fields}
    for field in second.fields:
        ours = fields.setdefault(field.name, field)
        if (ours.storage, ours.known_at) != (field.storage, field.known_at):
            raise SchemaError(f"The two feature sets read {first.name}.{field.name} differently. {remedy}")
    return replace(first, fields=tuple(fields.values()))
