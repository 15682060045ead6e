"""The files of a dbt model: its SQL, descriptions, tests, sources and seeds."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.dialects import DIALECTS, dialect_named
from sqlfe.compiler.readable import comment
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.features.dbt.inputs import Inputs, check_refs
from sqlfe.features.dbt.jinja import Template, escaped
from sqlfe.features.dbt.project import SETTINGS, Project
from sqlfe.features.dbt.runs import Run
from sqlfe.features.dbt.seeds import MAX_INLINE_KEYS, Seed
from sqlfe.features.dbt.writing import File
from sqlfe.features.exporting import Export
from sqlfe.formula.nodes import Aggregate, Learned, Node
from sqlfe.formula.wording import description

PLAIN_NAME = re.compile("[a-z][a-z0-9_]{0,47}")

# Another engine might run the SQL, and give other values.
_REQUIRE_DIALECT = """\
{{% if execute and target.type in {others} %}}
  {{{{ exceptions.raise_compiler_error('This SQL is for {dialect}. Export it for ' ~ target.type) }}}}
{{% endif %}}
"""


class Model:
    def __init__(
        self, export: Export, name: str, project: Project, refs: Mapping[str, str], incremental: bool
    ) -> None:
        check_refs(refs, export, project, name)
        # A model stands for a table just as another place would.
        self._export = export = replace(export, tables={**(export.tables or {}), **refs})
        self._name, self._project, self._incremental = name, project, incremental
        self._template = Template()
        self._inputs = Inputs(export, name, project, refs)
        self._run = Run(export, name, self._template, incremental)
        self._seeds: list[Seed] = []

    def files(self) -> list[File]:
        export, name, project = self._export, self._name, self._project
        files = [File("model", f"{name}.sql", self._model())]
        if (scored := export.root_rows.label) in export.stored:
            files.append(File("test", f"{name}_has_one_row_for_each.sql", self._count_test(scored)))
        files += [File("seed", f"{seed.name}.csv", seed.text()) for seed in self._seeds]
        # dbt refuses a second description of a model.
        theirs = project.documents.keys() - project.marked.keys()
        is_described = any(
            item["name"] == name for path in theirs for item in project.declared(path, "models")
        )
        documents = (
            ("model", f"{name}.yml", "models", [] if is_described else [self._properties()]),
            ("model", f"{name}_sources.yml", "sources", self._inputs.new_sources()),
            ("seed", f"{name}_seeds.yml", "seeds", [seed.properties(export.dialect) for seed in self._seeds]),
        )
        return files + [
            File(kind, at, {"version": 2, key: items}) for kind, at, key, items in documents if items
        ]

    def settings(self) -> dict[str, Any]:
        """What a new project needs besides."""
        name, wh = self._name, self._export.source
        flags = {"send_anonymous_usage_stats": False}
        documents: dict[str, Any] = {
            SETTINGS: {"name": name, "version": "1.0.0", "profile": name, "flags": flags}
        }
        if wh is not None and self._export.dialect == wh.engine.dialect == "duckdb":
            outputs = {"local": {"type": "duckdb", "path": escaped(wh.engine.file or f"{name}_dbt.duckdb")}}
            documents["profiles.yml"] = {name: {"target": "local", "outputs": outputs}}
        return documents

    def _model(self) -> str:
        export = self._export
        query = export.query(self._table, self._run.rows)
        steps = exp.With(expressions=[self._seeded(step) for step in query.ctes])
        kept = "'incremental', on_schema_change='fail'" if self._incremental else "'table'"
        others = [name for name in DIALECTS if name != export.dialect]
        return (
            f"{{{{ config(materialized={kept}) }}}}\n"
            + _REQUIRE_DIALECT.format(others=others, dialect=export.dialect)
            + self._run.preamble()
            + escaped("".join(["\n", *map(comment, self._introduction())]))
            + self._sql(exp.Select(**{**query.args, "with_": steps}))
        )

    def _introduction(self) -> list[str]:
        variable = self._run.variable
        return self._export.introduction() + (
            [f"The variable {variable} sets another cutoff."] if variable else []
        )

    def _table(self, name: str) -> exp.Table:
        return self._template.table(partial(self._inputs.call, name))

    def _ref(self, name: str) -> exp.Table:
        return self._template.table(f"{{{{ ref('{name}') }}}}")

    def _seeded(self, step: exp.CTE) -> exp.CTE:
        learned = self._export.learned.get(step.alias)
        if learned is None or len(learned.keys) <= MAX_INLINE_KEYS:
            return step
        self._seeds.append(seed := Seed(f"{self._name}_{step.alias}", learned))
        return exp.CTE(**{**step.args, "this": seed.query(self._ref(seed.name))})

    def _properties(self) -> dict[str, Any]:
        export, context = self._export, self._export.context
        columns = []
        key = context.schema.table(context.root).key
        if (
            export.rows is None
            and len(key) == 1
            and PLAIN_NAME.fullmatch(key[0])
            and key[0] not in context.later
        ):
            # Later runs may add the same key at other cutoffs.
            tests = [] if self._incremental and context.cutoff else ["unique"]
            columns.append(self._column(key[0], f"The key of {context.root}.", tests))
        if context.cutoff and key != (context.cutoff,) and (export.rows is None or export.as_of):
            columns.append(self._column(context.cutoff, "The cutoff of the row's features.", ["not_null"]))
        for name, formula in export.features.items():
            columns.append(self._column(name, description(formula), ["not_null"] * _is_never_null(formula)))
        return {
            "name": self._name,
            "description": escaped(" ".join(self._introduction())),
            "columns": columns,
        }

    def _column(self, name: str, words: str, tests: list[str]) -> dict[str, Any]:
        stored = dialect_named(self._export.dialect).stored_name(name)
        column = {"name": escaped(stored), "description": escaped(words), "quote": True}
        # dbt pastes a tested column's name into SQL as it is.
        return column | ({"data_tests": tests} if tests and re.fullmatch(r"\w+", name) else {})

    def _count_test(self, scored: str) -> str:
        built: Sql = self._ref(self._name)
        preamble, cutoff = "", self._export.context.cutoff
        if self._incremental and self._run.variable and cutoff:
            preamble, time = self._run.preamble(), syntax.column(cutoff)
            latest = fill("(SELECT MAX($x) FROM $model)", x=time, model=built)
            of_this_run = exp.EQ(this=time, expression=self._run.cutoff(latest))
            built = syntax.select({}, built, first=[exp.Star()], where=[of_this_run])
        template = (
            "SELECT * FROM (SELECT COUNT(*) AS built FROM $model) AS outputs"
            " CROSS JOIN (SELECT COUNT(*) AS asked FROM $entities) AS inputs WHERE built <> asked"
        )
        query = fill(template, model=built, entities=self._export.stored[scored])
        purpose = comment("Fails if a repeated key in a lookup table has multiplied the rows.")
        return preamble + purpose + self._sql(query)

    def _sql(self, query: Sql) -> str:
        return self._template.text(self._export.rendered(query)) + "\n"


def _is_never_null(formula: Node) -> bool:
    return isinstance(formula, Learned) or (
        isinstance(formula, Aggregate) and formula.operator.empty is not None
    )
