"""What a dialect may say about itself. Whatever it leaves out is as on DuckDB, translated by sqlglot."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlfe.compiler.dialects.rewriting import Rules
from sqlfe.compiler.syntax import Sql
from sqlfe.errors import FormulaError
from sqlfe.limits import Limit

PLAIN_NAME = re.compile("[a-z_][a-z0-9_]*")


class RowPacking(NamedTuple):
    """`packed` makes one column of a star, and `unpacked` spreads it out again from the named step."""

    packed: Callable[[Sql], Sql]
    unpacked: Callable[[str], Sql]


@dataclass(frozen=True, eq=False)
class Dialect:
    """`name` is also sqlglot's. `forms` and `operators` are templates in this dialect, by name, that replace
    the DuckDB ones (None: it cannot express that one). `rules` then rewrite the nodes of a whole query.
    """

    name: str
    forms: Mapping[str, str | None] = field(default_factory=dict)
    operators: Mapping[str, str | None] = field(default_factory=dict)
    rules: Rules = field(default_factory=dict)
    # What its templates' `$` becomes, for sqlglot to read a slot.
    slot_mark: str = "$"
    has_asof_join: bool = False
    # Whether a step that is read twice is computed once.
    keeps_steps: bool = False
    # Whether an export hands back the root's columns as a star, even where it knows their names.
    keeps_star: bool = False
    # How a row of unknown columns travels as one value, for want of a way to leave some out of a star.
    row_packing: RowPacking | None = None
    # Whether a name without quotes is stored in upper case.
    folds_to_upper: bool = False
    # Words that need quotes, besides those that sqlglot lists.
    reserved: str = ""
    # The most bytes in a column's name, and the characters that it cannot have.
    longest_name: int | None = None
    not_in_names: str = ""
    longest_query: Limit | None = None
    longest_view: Limit | None = None

    def stored_name(self, name: str) -> str:
        """A plain name in lower case stands for what the engine makes of it without quotes."""
        return name.upper() if self.folds_to_upper and PLAIN_NAME.fullmatch(name) else name

    def check_column_name(self, name: str) -> None:
        if self.longest_name and len(name.encode()) > self.longest_name:
            raise FormulaError(
                f"On {self.name} a name has at most {self.longest_name} bytes. Rename {name!r}."
            )
        if unfit := [letter for letter in name if letter in self.not_in_names]:
            raise FormulaError(f"On {self.name} a column's name cannot hold {unfit[0]!r}. Rename {name!r}.")
