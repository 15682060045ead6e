"""Refusing links that would repeat rows or match the wrong ones."""

from sqlfe.compiler.syntax import column, fill
from sqlfe.errors import SchemaError
from sqlfe.schema import Relationship, Role, Storage
from sqlfe.warehouse.columns.converted_tables import time_column
from sqlfe.warehouse.columns.roles import can_play
from sqlfe.warehouse.declarations import Declarations, resolve_key, resolve_links
from sqlfe.warehouse.statistics import Statistics


def family(storage: Storage) -> str:
    """Columns of one family can be compared with each other."""
    if storage.is_time:
        return "time"
    if storage.is_quantity:
        return "number"
    return "text" if storage is Storage.LABEL else storage.value


def check_unique(statistics: Statistics, table: str, key: tuple[str, ...], remedy: str) -> None:
    if example := statistics.repeated(table, key):
        shown = ", ".join(f"{name} = {value}" for name, value in zip(key, example, strict=True))
        raise SchemaError(f"The key of {table!r} is repeated: several rows have {shown}. {remedy}")


def check_key_types(statistics: Statistics, link: Relationship) -> None:
    if problem := key_type_problem(statistics, link):
        raise SchemaError(f"{problem} Give both the same type, in a view or with Warehouse.with_table.")


def key_type_problem(statistics: Statistics, link: Relationship) -> str | None:
    """Why joining on `link` could match keys that differ, if it could."""
    columns = statistics.catalog.columns
    for parent_name, child_name in zip(link.parent_key, link.child_key, strict=True):
        sides = [(link.parent, parent_name), (link.child, child_name)]
        first, second = kinds = [columns[table][name] for table, name in sides]
        if first is second is not Storage.OTHER:
            continue
        if not all(statistics.filled(table, [name])[name] for table, name in sides):
            continue  # a column without values has no type to speak of, and matches nothing
        pair = f"{link.parent}.{parent_name} ({first.value}) and {link.child}.{child_name} ({second.value})"
        if family(first) != family(second) or Storage.OTHER in kinds:
            return f"The keys {pair} cannot be compared without loss."
        if Storage.FLOAT in kinds and _rounds(
            statistics, *(sides if first is Storage.FLOAT else sides[::-1])
        ):
            return f"The keys {pair} are too large for floating point to tell apart."
    return None


def _rounds(statistics: Statistics, floating: tuple[str, str], exact: tuple[str, str]) -> bool:
    bits = (
        statistics.catalog.engine.fetch(statistics.head(floating[0], [floating[1]], 0))
        .schema[0]
        .type.bit_width
    )
    size = fill("max(abs(CAST($x AS DOUBLE)))", x=column(exact[1]))
    return statistics.aggregate(statistics.catalog.sources[exact[0]], [size])[0] >= 2 ** (
        53 if bits == 64 else 24
    )


def check_declarations(statistics: Statistics, declared: Declarations) -> None:
    """Refuse what the columns' types or values contradict. A column without values can be anything."""
    catalog = statistics.catalog
    for link in declared.links:
        resolve_links(catalog, [link])
    for first, *others in declared.shared_keys:
        for table, name in (first, *others):
            catalog.column_name(table, name)
            check_key_types(statistics, Relationship(first[0], table, first[1], name))
    times = [(table, time) for table, time in declared.times.items() if time]
    times += [(table, time) for (table, _), time in declared.known_at.items()]
    for (table, name), role in [*declared.roles.items(), *((place, Role.TIME) for place in times)]:
        storage = catalog.columns[table][catalog.column_name(table, name)]
        if role is Role.TIME and time_column(catalog, table, name) != name:
            continue
        if not can_play(storage, role) and statistics.filled(table, [name])[name]:
            raise SchemaError(
                f"Column {name!r} of {table!r} holds {storage} values and cannot be a {role}. "
                "Convert it in a view or with Warehouse.with_table."
            )
    for table, key in declared.keys.items():
        check_unique(
            statistics,
            table,
            resolve_key(catalog, table, key),
            "Remove the duplicates, or declare another key.",
        )
