"""What a feature set holds, apart from all that can be done with it."""

from dataclasses import dataclass, field

import pyarrow as pa

from sqlfe.errors import FormulaError
from sqlfe.features import curating, requirements
from sqlfe.features.records import Feature, Findings
from sqlfe.formula.basis import basis
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.formula.operator import Kind
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import description

_SUMMARY = pa.schema(
    {
        **dict.fromkeys(("name", "formula", "description", "stage"), pa.string()),
        **dict.fromkeys(("level", "construction_cost"), pa.float64()),
        "type": pa.string(),
        "parts": pa.int64(),
        "reads": pa.list_(pa.string()),
        "basis": pa.string(),
    }
)


@dataclass(frozen=True, repr=False)
class Contents:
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
            if not feature.name.isprintable():
                raise FormulaError(f"The name {feature.name!r} holds a character that cannot be printed.")
            if not feature.name or feature.name.lower() in taken:
                raise FormulaError(
                    f"The name {feature.name!r} is empty, or already taken by a feature or by a column of "
                    f"{self.context.root!r}. Choose another."
                )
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
        listed = self.features + self.native
        rows = [
            (
                *(f.name, notation(f.formula), description(f.formula), f.stage),
                *(f.level, f.construction_cost, f.formula.kind.value, max(len(f.parts), 1)),
                [f"{table}.{name}" for table, names in read.items() for name in names],
                basis(self.context, f.formula),
            )
            for f, read in zip(
                listed, requirements.reads_of_each(self.context, (f.formula for f in listed)), strict=True
            )
        ]
        return pa.Table.from_pylist([dict(zip(_SUMMARY.names, row, strict=True)) for row in rows], _SUMMARY)

    def reads(self, name: str | None = None) -> dict[str, list[str]]:
        """The columns, by table, that one feature reads, or that all of them do."""
        chosen = self.features if name is None else curating.named(self.features, name)
        return requirements.listed(requirements.reads(self.context, (f.formula for f in chosen)).columns_read)

    def __len__(self) -> int:
        return len(self.features)
