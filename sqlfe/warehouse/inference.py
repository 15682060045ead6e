"""Putting together a schema from what was declared and what the data shows."""

from collections.abc import Iterator
from functools import cached_property

from sqlfe.schema import Field, Origin, Relationship, Role, Schema, SharedKey, Storage, Table
from sqlfe.sources.notes import Note
from sqlfe.sources.queries import origin
from sqlfe.warehouse.columns.arrow_types import zone_of
from sqlfe.warehouse.columns.conversions import period_of
from sqlfe.warehouse.columns.look_alikes import look_alikes
from sqlfe.warehouse.columns.roles import infer_roles
from sqlfe.warehouse.declarations import Declarations
from sqlfe.warehouse.links.finding import LinkFinder
from sqlfe.warehouse.links.keys import Naming, find_key
from sqlfe.warehouse.links.sharing import find_shared_keys, merged
from sqlfe.warehouse.statistics import Statistics
from sqlfe.warehouse.times.choosing import LABELS, TimeChoice, choose_time


class Inference:
    """Each finding is made on first use, and comes with its evidence."""

    def __init__(self, statistics: Statistics, declared: Declarations) -> None:
        self._statistics, self._declared = statistics, declared
        self._catalog = statistics.catalog

    @cached_property
    def _namings(self) -> dict[str, Naming]:
        return {table: Naming(table, columns) for table, columns in self._catalog.columns.items()}

    @property
    def _not_keys(self) -> set[tuple[str, str]]:
        return {place for place, role in self._declared.roles.items() if role in (Role.NUMBER, Role.UNUSABLE)}

    @cached_property
    def _linking(self) -> tuple[dict[Relationship, str], list[Note]]:
        undecided = self._declared.open_links
        known = {
            link: "a foreign key of the database" for link in self._catalog.links if link.child in undecided
        }
        known |= dict.fromkeys(self._declared.links, "declared")
        if not undecided:
            return known, []
        not_keys = self._not_keys
        namings = {
            table: Naming(
                table, {n: Storage.OTHER if (table, n) in not_keys else kind for n, kind in columns.items()}
            )
            for table, columns in self._catalog.columns.items()
        }
        finder = LinkFinder(self._statistics, namings, undecided, list(known))
        links = known | finder.evidence
        linked = {(link.child, name) for link in links for name in link.child_key}
        return links, [note for note in finder.cautions if (note.table, note.columns[0]) not in linked]

    @property
    def links(self) -> list[Relationship]:
        return list(self._linking[0])

    @cached_property
    def shared_keys(self) -> list[SharedKey]:
        declared = self._declared
        taken = self._not_keys | {(link.child, name) for link in self.links for name in link.child_key}
        taken |= {(link.parent, name) for link in self.links for name in link.parent_key}
        dated = {table for table, choice in self.times.items() if choice.column}
        found = find_shared_keys(self._statistics, self._namings, taken, dated, declared.open_keys)
        return merged([*declared.shared_keys, *found])

    @cached_property
    def times(self) -> dict[str, TimeChoice]:
        return {table: self._time(table) for table in self._catalog.sources}

    def _time(self, table: str) -> TimeChoice:
        declared = self._declared
        if table in declared.labels:
            return LABELS
        if table not in declared.open_times:
            return TimeChoice(declared.times.get(table), "declared")
        return self.inferred_time(table)

    def inferred_time(self, table: str) -> TimeChoice:
        declared = self._declared
        settled = {
            name for (owner, name), role in declared.roles.items() if owner == table and role is not Role.TIME
        }
        return choose_time(self._statistics, table, self.links, settled)

    @cached_property
    def keys(self) -> dict[str, tuple[tuple[str, ...], str]]:
        given = {table: (key, "the primary key in the database") for table, key in self._catalog.keys.items()}
        given |= {table: (key, "declared") for table, key in self._declared.keys.items()}
        return {
            table: given.get(table)
            or find_key(
                self._statistics,
                naming,
                self.links,
                self.times[table].column,
                thorough=table in self._declared.open_links,
            )
            for table, naming in self._namings.items()
        }

    @cached_property
    def roles(self) -> dict[str, dict[str, tuple[Role, str]]]:
        keyed = {table: set(key) for table, (key, _) in self.keys.items()}
        for link in self.links:
            keyed[link.parent].update(link.parent_key)
            keyed[link.child].update(link.child_key)
        # A key of one table alone may still serve as a category.
        for table, name in (place for key in self.shared_keys if len(key) > 1 for place in key):
            keyed[table].add(name)
        return {table: self._roles(table, keyed[table]) for table in self._catalog.sources}

    def _roles(self, table: str, keyed: set[str]) -> dict[str, tuple[Role, str]]:
        columns = self._catalog.columns[table]
        roles = infer_roles(self._statistics, table, keyed)
        for name in columns:
            if (table, name) in self._declared.roles:
                roles[name] = self._declared.roles[table, name], "declared"
            elif (table, name) in self._catalog.unread and name not in keyed:
                roles[name] = (
                    Role.UNUSABLE,
                    f"it looks like a time, but {self._catalog.unread[table, name].rstrip('.')}",
                )
        return roles

    @cached_property
    def schema(self) -> Schema:
        tables = []
        for table, columns in self._catalog.columns.items():
            roles, late = self.roles[table], self._declared.known_at
            source, conversions = origin(self._catalog, table), self._catalog.conversions.get(table, {})
            fields = tuple(
                Field(
                    name,
                    kind,
                    roles[name][0],
                    late.get((table, name)),
                    source,
                    conversions.get(name) if source is Origin.STORED else None,
                    period=period_of(conversions.get(name)),
                    zone=zone_of(self._catalog, table, name),
                )
                for name, kind in columns.items()
            )
            tables.append(Table(table, fields, self.keys[table][0], self.times[table].column))
        return Schema(tuple(tables), tuple(self.links))

    def left_out(self) -> Iterator[Note]:
        yield from (note for note in self._catalog.notes if note.topic == "skipped")
        yield from self._linking[1]
        for table, roles in self.roles.items():
            unusable = ((name, why) for name, (role, why) in roles.items() if role is Role.UNUSABLE)
            yield from (Note("skipped", table, (name,), why) for name, why in unusable)

    def notes(self) -> Iterator[Note]:
        yield from self._catalog.notes
        yield from self._linking[1]
        for link, evidence in self._linking[0].items():
            yield Note("link", link.child, tuple(link.child_key), _sentence(evidence), link.parent)
            rows, nulls, orphans = self._statistics.strays(link)
            if nulls or orphans:
                text = (
                    f"Of {rows:,} rows, {nulls:,} have a NULL key "
                    f"and {orphans:,} have a key that {link.parent} lacks."
                )
                yield Note("strays", link.child, tuple(link.child_key), text, link.parent)
        for (table, name), *others in self.shared_keys:
            paths = ", ".join(map(".".join, others))
            reach = f"It joins these rows with those of {paths}" if others else "It leads to the earlier rows"
            yield Note("source", table, (name,), f"A key with no table of its own. {reach} that share it.")
        for table in self._catalog.sources:
            if (found := self.keys[table])[0]:
                yield Note("key", table, found[0], _sentence(found[1]))
            yield from self._time_notes(table)
            yield from self._column_notes(table)

    def _time_notes(self, table: str) -> Iterator[Note]:
        choice = self.times[table]
        columns = (choice.column,) if choice.column else ()
        yield Note("time", table, columns, _sentence(choice.reason))
        if choice.doubt and choice is not LABELS:
            yield Note("caution", table, columns, choice.doubt)
        for name, filled in self._statistics.filled(table, columns).items():
            if missing := self._statistics.rows(table) - filled:
                yield Note(
                    "undated",
                    table,
                    (name,),
                    f"{missing:,} rows have no time, and are left out under a cutoff.",
                )

    def _column_notes(self, table: str) -> Iterator[Note]:
        profile = self._statistics.profile(table)
        usable = [name for name, (role, _) in self.roles[table].items() if role is not Role.UNUSABLE]
        flat = self._statistics.flat_among(table, [name for name in usable if profile[name].distinct <= 1])
        for name, (role, reason) in self.roles[table].items():
            yield Note("role", table, (name,), _sentence(reason))
            if role is Role.UNUSABLE or name in flat:
                yield Note("skipped", table, (name,), _sentence(flat.get(name, reason)))
        kinds, roles = self._catalog.columns[table], self.roles[table]
        texts = [name for name in usable if kinds[name].is_text and roles[name][0] is Role.CATEGORY]
        yield from look_alikes(self._statistics, table, texts)


def _sentence(phrase: str) -> str:
    starts_with_name = "_" in phrase.partition(" ")[0]
    return f"{phrase if starts_with_name else phrase[0].upper() + phrase[1:]}."
