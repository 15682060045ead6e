"""What the user has said about columns, for use before the tables are open and their names are known."""

from collections.abc import Iterable, Mapping

from sqlfe.errors import SchemaError, suggest
from sqlfe.schema import Role
from sqlfe.sources.formats.spellings import FORMATS, NUMBERS, TEXT
from sqlfe.sources.names import folded


class Hints:
    """`named` holds the other tables, and "table.column"s, that declarations speak of."""

    def __init__(
        self,
        formats: Mapping[str, str],
        roles: Mapping[str, str],
        times: Iterable[str] = (),
        named: Iterable[str] = (),
    ) -> None:
        for path, name in formats.items():
            if not isinstance(name, str) or (name not in FORMATS and "%" not in name):
                raise SchemaError(
                    f"{name!r}, given for {path!r}, is neither a format nor a strptime pattern. "
                    f"{suggest(name, FORMATS)}"
                )
        self._formats = {folded(str(path)): name for path, name in formats.items()}
        self._roles = {folded(str(path)): role for path, role in roles.items()}
        self._roles |= {folded(path): Role.TIME for path in times}
        self._named = {*self._formats, *self._roles, *(folded(str(path)) for path in named)}

    def mentions(self, table: str) -> bool:
        return any(f"{path}.".startswith(f"{folded(table)}.") for path in self._named)

    def format(self, table: str, name: str) -> str | None:
        return self._formats.get(folded(f"{table}.{name}"))

    def role(self, table: str, name: str) -> str | None:
        return self._roles.get(folded(f"{table}.{name}"))


def lasting_formats(table: str, declared: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The formats for a query's result, from those `declared` for like-named columns, its own first.

    Only those that keep a column from being read as a time matter: the others have been applied.
    """
    plain = {spelling.name for spelling in (TEXT, *NUMBERS)}
    sections = [*declared.values(), declared.get(table, {})]
    return {f"{table}.{name}": kind for own in sections for name, kind in own.items() if kind in plain}


def advice(table: str, name: str, example: str) -> str:
    """How to state a column's format."""
    return f"formats={{{f'{table}.{name}'!r}: {example!r}}}"
