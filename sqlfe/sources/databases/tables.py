"""What all databases share: tables in schemas, with their constraints."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlfe.compiler.syntax import select, star, table
from sqlfe.schema import Relationship
from sqlfe.sources.base import Contents, Opening, Source


@dataclass
class DatabaseTable(Source):
    """One that cannot be read, such as a broken view, does not stand in the way of the others."""

    schema: str
    name: str
    is_default: bool
    is_optional: bool = field(default=True, init=False)

    def locate(self, name: str, into: Opening) -> None:
        """Tell exports where to find a table that is outside the default schema."""
        if not self.is_default:
            found = select({}, table(self.schema, self.name), first=[star()])
            into.catalog.queries[name] = found
            into.catalog.still_stored.add(name)


class Constraint(NamedTuple):
    """A primary key, or a foreign one. Without a `parent_key`, that refers to the parent's primary key."""

    table: tuple[str, str]
    key: Sequence[str]
    parent: tuple[str, str] | None = None
    parent_key: Sequence[str] = ()


def database_contents(tables: Sequence[DatabaseTable], constraints: Iterable[Constraint]) -> Contents:
    """A table goes by its own name, or by schema.name where another schema has one of that name."""
    uses = Counter(each.name.casefold() for each in tables)
    named = {
        each.name
        if each.is_default or uses[each.name.casefold()] == 1
        else f"{each.schema}.{each.name}": each
        for each in tables
    }
    contents = Contents(list(named.items()), {f"{t.schema}.{t.name}": name for name, t in named.items()})
    folded = {place.casefold(): name for place, name in contents.aliases.items()}

    def known(place: tuple[str, str]) -> str | None:
        return contents.aliases.get(".".join(place)) or folded.get(".".join(place).casefold())

    for each in sorted(constraints, key=lambda constraint: constraint.parent is not None):
        if (child := known(each.table)) and each.parent is None:
            contents.keys[child] = tuple(each.key)
        elif child and each.parent and (parent := known(each.parent)):
            parent_key = each.parent_key or contents.keys.get(parent, ())
            link = Relationship(parent, child, parent_key, each.key)
            if len(parent_key) == len(each.key) and link not in contents.links:
                contents.links.append(link)
    return contents
