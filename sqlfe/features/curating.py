"""Choosing among features, renaming them, and uniting two sets."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from msgspec.structs import replace

from sqlfe.errors import FormulaError, SchemaError, TaskError, suggest
from sqlfe.features import requirements
from sqlfe.features.records import Feature, Findings, last_searched
from sqlfe.formula.context import Context
from sqlfe.formula.names import Namer
from sqlfe.schema import Field, Schema, Table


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
    old = list(dict.fromkeys(feature.formula for feature in before))
    if list(names) != old[: len(names)]:  # The curves count the first so many features.
        holdout = findings.holdout and replace(findings.holdout, curve=())
        findings = replace(findings, selection=(), holdout=holdout)
    return findings if names.keys() == set(old) else replace(findings, holdout=None, model=None)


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
    until = last_searched(ours.searched_until, theirs.searched_until)
    return replace(findings, suspected=tuple(suspected), searched_until=until)


def common_question(first: Context, second: Context, verb: str, rules: Iterable[str]) -> dict[str, Any]:
    """The `rules` that both share. One of them may lack a target or a horizon."""
    shared = {}
    for rule in rules:
        one, other = getattr(first, rule), getattr(second, rule)
        if one != other and (rule == "cutoff" or None not in (one, other)):
            raise TaskError(f"Feature sets must share their {rule} to be {verb}, not {one!r} and {other!r}.")
        shared[rule] = one or other
    return shared


def common_context(
    first: Context, ours: Sequence[Feature], second: Context, theirs: Sequence[Feature]
) -> Context:
    """The context in which the features of both keep their meaning."""
    rules = common_question(
        first, second, "united", ("root", "cutoff", "target", "horizon_seconds", "horizon_months")
    )
    first_reads, second_reads = (
        requirements.reads(context, (feature.formula for feature in features)).columns_read
        for context, features in ((first, ours), (second, theirs))
    )
    tables = {table.name: table for table in first.schema.tables}
    for table in second.schema.tables:
        read = (first_reads.get(table.name, set()), second_reads.get(table.name, set()))
        tables[table.name] = _common_table(tables.get(table.name, table), table, *read)
    links = dict.fromkeys((*first.schema.relationships, *second.schema.relationships))
    context = replace(
        first,
        schema=Schema(tuple(tables.values()), tuple(links)),
        later=tuple(dict.fromkeys((*first.later, *second.later))),
        cutoffs_each=tuple(dict((*second.cutoffs_each, *first.cutoffs_each)).items()),
        audited=first.audited and second.audited,
        **rules,
    )
    # What was written without a target may turn out to read it.
    requirements.reads(context, (feature.formula for feature in (*ours, *theirs)))
    return context


def _common_table(first: Table, second: Table, first_reads: Set[str], second_reads: Set[str]) -> Table:
    """A table or column is described as by the set that reads it, or else by the one that withholds it."""
    remedy = "Find or define both feature sets on the same warehouse."
    if first_reads and second_reads and (first.time, first.key) != (second.time, second.key):
        raise SchemaError(f"The two feature sets give {first.name!r} another key or time column. {remedy}")
    fields = {field.name: field for field in first.fields}
    for theirs in second.fields:
        name, ours = theirs.name, fields.setdefault(theirs.name, theirs)
        if name not in first_reads and (name in second_reads or theirs.withheld):
            fields[name] = theirs
        elif name in second_reads and _meaning(ours) != _meaning(theirs):
            raise SchemaError(f"The two feature sets read {first.name}.{name} differently. {remedy}")
    table = second if not first_reads and (second_reads or second.withheld) else first
    return replace(table, fields=tuple(fields.values()), may_change=first.may_change or second.may_change)


def _meaning(field: Field) -> tuple[object, ...]:
    return field.storage, field.known_at, field.first, field.in_advance, field.period, field.zone
