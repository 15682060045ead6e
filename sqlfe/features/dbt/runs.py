"""The rows that one run of a model computes: as of a variable's date, and only those not yet built."""

from dataclasses import replace

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.dialects.rewriting import verbatim
from sqlfe.compiler.forms import form
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.durations import parse_moment
from sqlfe.errors import TaskError
from sqlfe.features import requirements
from sqlfe.features.dbt.jinja import Template
from sqlfe.features.exporting import Export
from sqlfe.features.root_rows import RootRows
from sqlfe.schema import Storage

# Only a time gets through to the SQL. One with a zone is given in UTC.
_READ_VARIABLE = """\
{{% set as_of = var('{variable}', '{default}') | string %}}
{{% if as_of != 'now' %}}
  {{% set moment = modules.datetime.datetime.fromisoformat(as_of) %}}
  {{% set as_of = moment.replace(tzinfo=none) - (moment.utcoffset() or modules.datetime.timedelta()) %}}
{{% endif %}}
"""
_NEW, _BUILT = "asked", "built"


class Run:
    def __init__(self, export: Export, model: str, template: Template, incremental: bool) -> None:
        self._export, self._template, self._incremental = export, template, incremental
        self.variable = None if export.as_of is None else f"{model}_as_of"

    def preamble(self) -> str:
        """Sets `as_of`, which `cutoff` reads."""
        if (as_of := self._export.as_of) is None:
            return ""
        default = as_of if as_of == "now" else parse_moment(as_of)
        return _READ_VARIABLE.format(variable=self.variable, default=default)

    def cutoff(self, present: Sql) -> Sql:
        """The variable's time, or `present` if that is "now"."""
        given = form("timestamp", self._export.dialect, x=verbatim(self._template.token("'{{ as_of }}'")))
        return self._either("as_of == 'now'", present, given)

    def rows(self, root_rows: RootRows) -> RootRows:
        query, name = root_rows.query, self._export.context.cutoff
        if self.variable and name:
            present = form("timestamp_tz", self._export.dialect, x=fill("CURRENT_TIMESTAMP"))
            cutoff = exp.Alias(this=self.cutoff(present), alias=syntax.identifier(name))
            values = [cutoff if value.alias == name else value for value in query.expressions]
            query = exp.Select(**{**query.args, "expressions": values})
        if self._incremental:
            built = syntax.aliased(self._template.table("{{ this }}"), _BUILT)
            same = syntax.select({}, built, first=[syntax.literal(1)], where=self._same_row(root_rows))
            is_new = self._either("is_incremental()", exp.Not(this=exp.Exists(this=same)), exp.true())
            query = syntax.select({}, syntax.aliased(query, _NEW), first=[exp.Star()], where=[is_new])
        return replace(root_rows, query=query)

    def _same_row(self, root_rows: RootRows) -> list[Sql]:
        """A row is known by its key and cutoff. Without a key, by all that it has before its outcome."""
        context = self._export.context
        key = next((table.key for table in context.schema.tables if table.name == root_rows.label), ())
        if not key and not context.cutoff:
            raise TaskError(
                f"`incremental` must tell new rows of {root_rows.label!r} from old, so it needs a key or a "
                "cutoff. Declare the key with keys={...}."
            )
        exact = list(dict.fromkeys([*key, *([context.cutoff] if context.cutoff else [])]))
        if key:
            others = []
        elif root_rows.columns is None:
            read = requirements.reads(context, self._export.features.values()).read
            others = sorted(name for table, name in read if table is None)
        else:
            unfit = (Storage.OTHER, Storage.BINARY)
            others = [name for name, storage in root_rows.columns.items() if storage not in unfit]
        # As text, NULL can be matched by a plain equality, which every engine joins on quickly.
        as_text = "COALESCE(CAST($x AS TEXT), '') = COALESCE(CAST($y AS TEXT), '')"
        return [
            fill(
                "$x = $y" if name in exact else as_text,
                x=syntax.column(name, _BUILT),
                y=syntax.column(name, _NEW),
            )
            for name in dict.fromkeys([*exact, *others])
            if name != context.target and name not in root_rows.later
        ]

    def _either(self, condition: str, then: Sql, otherwise: Sql) -> Sql:
        opening, middle, end = map(
            self._template.token, (f"{{% if {condition} %}}", "{% else %}", "{% endif %}")
        )
        return exp.Tag(this=then, prefix=opening, postfix=middle + self._export.rendered(otherwise) + end)
