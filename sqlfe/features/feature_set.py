"""The result of a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.render import render
from sqlfe.errors import FormatError, FormulaError, SchemaError
from sqlfe.features import applying, requirements, saved
from sqlfe.features.records import Feature, Findings
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.formula.operator import Kind
from sqlfe.formula.wording import description, notation
from sqlfe.output import PathLike, write_text
from sqlfe.warehouse import Warehouse

_SUMMARY = pa.schema(
    {
        **dict.fromkeys(("name", "formula", "description", "stage"), pa.string()),
        **dict.fromkeys(("level", "construction_cost"), pa.float64()),
        "type": pa.string(),
        "parts": pa.int64(),
    }
)


@dataclass(frozen=True, repr=False)
class FeatureSet:
    """Named formulas, best first, with what the search found out. Immutable; holds no connection.

    `native` are the root's own columns, which were scored too.
    """

    context: Context
    features: tuple[Feature, ...]
    native: tuple[Feature, ...] = ()
    findings: Findings = field(default_factory=Findings)

    def __post_init__(self) -> None:
        taken = {column.name.lower() for column in self.context.schema.table(self.context.root).fields}
        for feature in self.features:
            if feature.formula.kind not in (Kind.NUMBER, Kind.CATEGORY):
                raise FormulaError(f"Feature {feature.name!r} must be a number or a category.")
            if not feature.name or feature.name.lower() in taken:
                raise FormulaError(f"The name {feature.name!r} is empty or already taken. Choose another.")
            taken.add(feature.name.lower())

    @property
    def names(self) -> list[str]:
        """The new columns, best first."""
        return [feature.name for feature in self.features]

    @property
    def formulas(self) -> dict[str, Node]:
        return {feature.name: feature.formula for feature in self.features}

    def summary(self) -> pa.Table:
        """A row for each feature, then one for each scored column of the root (stage "native")."""
        rows = [
            (
                *(f.name, notation(f.formula), description(f.formula), f.stage),
                *(f.level, f.construction_cost, f.formula.kind.value, max(len(f.parts), 1)),
            )
            for f in self.features + self.native
        ]
        return pa.Table.from_pylist([dict(zip(_SUMMARY.names, row, strict=True)) for row in rows], _SUMMARY)

    def transform(self, wh: Warehouse, *, where: str | None = None, rows: Any = None) -> pa.Table:
        """The root's own columns and then the features, one row for each root row, in the root's order.

        `where` is a SQL condition on the root. `rows` is a table to use in place of the root.
        """
        return applying.transform(wh, self.context, self.formulas, where, rows)

    def to_sql(
        self, *, dialect: str = "duckdb", view: str | None = None, tables: Mapping[str, str] | None = None
    ) -> str:
        """One SELECT that gives what `transform` gives. `view` wraps it in CREATE VIEW, and `tables`
        maps table names to qualified ones."""

        def source(name: str) -> exp.Table:
            return (
                exp.to_table(tables[name], quoted=True) if tables and name in tables else syntax.table(name)
            )

        query: syntax.Sql = Compiler(self.context, source, dialect).features(self.formulas)
        if view is not None:
            query = exp.Create(this=syntax.table(view), kind="VIEW", expression=query)
        return render(query, dialect, pretty=True)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the feature set as JSON, which `sqlfe.load` reads back."""
        write_text(
            path, saved.encode(self.context, self.features, self.native, self.findings), overwrite=overwrite
        )

    def report(self, path: PathLike, wh: Warehouse | None = None, *, overwrite: bool = False) -> None:
        """Write the report, one HTML file that needs no network. `wh` adds what it noted about the data."""
        from sqlfe.report.page import page

        write_text(path, page(self, wh), overwrite=overwrite)

    def _repr_html_(self) -> str:
        from sqlfe.report.page import framed, page

        return framed(page(self))

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        return f"<FeatureSet of {len(self)} features for {self.context.root}.{self.context.target}>"


def load(path: PathLike) -> FeatureSet:
    """Read a feature set that `FeatureSet.save` wrote."""
    parts = saved.decode(path)
    try:
        features = FeatureSet(*parts)
        requirements.reads(features.context, features.formulas.values())
    except (FormulaError, SchemaError) as error:
        raise FormatError(f"{path} is damaged: {error}") from error
    return features
