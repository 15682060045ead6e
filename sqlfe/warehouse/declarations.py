"""What the user states about a warehouse, checked against its names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlfe.errors import SchemaError, suggest
from sqlfe.schema import Relationship, Role, SharedKey
from sqlfe.sources.catalog import Catalog
from sqlfe.warehouse.columns.converted_tables import time_column

Links = Iterable[Relationship | Mapping[str, Any]]


@dataclass(frozen=True)
class Declarations:
    """Links, shared keys and time columns are inferred only for the tables that are `open` to each.

    A time of None says that the table has none.
    """

    links: Sequence[Relationship] = ()
    times: Mapping[str, str | None] = field(default_factory=dict)
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    roles: Mapping[tuple[str, str], Role] = field(default_factory=dict)
    known_at: Mapping[tuple[str, str], str] = field(default_factory=dict)
    open_links: frozenset[str] = frozenset()
    open_times: frozenset[str] = frozenset()
    shared_keys: Sequence[SharedKey] = ()
    open_keys: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()


def declare(
    catalog: Catalog,
    *,
    relationships: Links,
    time_columns: Mapping[str, str | None],
    keys: Mapping[str, str | Sequence[str]],
    roles: Mapping[str, str],
    known_at: Mapping[str, str],
    shared_keys: Sequence[Sequence[str]],
    infer_links: bool,
    infer_shared: bool,
    infer_times: bool,
) -> Declarations:
    late = {catalog.locate(path): time for path, time in known_at.items()}
    times = {catalog.table_name(table): name for table, name in time_columns.items()}
    return Declarations(
        links=resolve_links(catalog, relationships),
        times={
            table: None if name is None else time_column(catalog, table, catalog.column_name(table, name))
            for table, name in times.items()
        },
        keys={catalog.table_name(table): resolve_key(catalog, table, key) for table, key in keys.items()},
        roles={catalog.locate(path): _role(path, role) for path, role in roles.items()},
        known_at={(table, name): catalog.column_name(table, time) for (table, name), time in late.items()},
        open_links=frozenset(catalog.sources if infer_links else ()),
        open_times=frozenset(catalog.sources.keys() - times.keys() if infer_times else ()),
        shared_keys=[tuple(dict.fromkeys(map(catalog.locate, paths))) for paths in shared_keys],
        open_keys=frozenset(catalog.sources if infer_shared else ()),
    )


def listed_links(links: Links | None) -> list[Any]:
    if isinstance(links, str | Mapping) or not isinstance(links, Iterable | None):
        raise SchemaError(f"relationships must be a list of links, not {links!r}.")
    return list(links or ())


def resolve_links(catalog: Catalog, links: Links | None) -> list[Relationship]:
    return list(dict.fromkeys(_link(catalog, link) for link in listed_links(links)))


def resolve_key(catalog: Catalog, table: str, key: str | Sequence[str]) -> tuple[str, ...]:
    names = key if isinstance(key, Iterable) and not isinstance(key, str) else [key]
    columns = tuple(catalog.column_name(table, name) for name in names)
    if not columns or len(set(columns)) < len(columns):
        raise SchemaError(f"A key of {table!r} must name one or more different columns, not {key!r}.")
    return columns


def as_link(given: Any) -> Relationship:
    try:
        return given if isinstance(given, Relationship) else Relationship(**given)
    except TypeError as error:
        raise SchemaError(
            f"A relationship needs parent, child, parent_key and child_key. Got {given!r}."
        ) from error


def _link(catalog: Catalog, given: Any) -> Relationship:
    link = as_link(given)
    parent, child = catalog.table_name(link.parent), catalog.table_name(link.child)
    parent_key, child_key = (
        resolve_key(catalog, parent, link.parent_key),
        resolve_key(catalog, child, link.child_key),
    )
    if len(parent_key) != len(child_key):
        raise SchemaError(
            f"The link from {child!r} to {parent!r} pairs {list(child_key)} with {list(parent_key)}. "
            "Give both keys the same number of columns."
        )
    if (parent, parent_key) == (child, child_key):
        raise SchemaError(f"The link from {child!r} to itself joins each row to itself. Check its child_key.")
    return Relationship(parent, child, parent_key, child_key)


def _role(path: str, role: str) -> Role:
    try:
        return Role(role)
    except ValueError as error:
        known = [role.value for role in Role]
        raise SchemaError(f"{role!r}, given for {path!r}, is not a role. {suggest(role, known)}") from error
