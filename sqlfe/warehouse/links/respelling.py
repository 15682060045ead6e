"""Keys that two tables spell differently: 42 and "42", "00042", "C42   ", or an e-mail address's case.

The reference is respelt as its parent writes the key. The parent changes only if it has no one way.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlfe.compiler.syntax import Sql, aliased, column, fill, join, select
from sqlfe.errors import SchemaError
from sqlfe.schema import Conversion, Storage
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.names import is_key_like
from sqlfe.sources.notes import Note
from sqlfe.warehouse.checks import family
from sqlfe.warehouse.columns.conversions import KEY, edited
from sqlfe.warehouse.columns.converted_tables import convert
from sqlfe.warehouse.declarations import resolve_links
from sqlfe.warehouse.links.clues import Clue, Proposer
from sqlfe.warehouse.links.keys import Naming
from sqlfe.warehouse.statistics import Statistics, present

# A table and one of its columns.
Place = tuple[str, str]
Edits = tuple[str, ...]

_GLANCE_ROWS = 10_000
# Other keys may differ by case alone.
_CASELESS = re.compile(r"\S+@\S+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


def match_keys(
    catalog: Catalog, tables: Collection[str], links: Iterable[Any], *, infers_links: bool
) -> None:
    """Respell the keys of `tables` wherever that lets more rows find their parent, and loses none."""
    matcher, declared = _Matcher(Statistics(catalog), tables), list(_declared(catalog, links))
    for parent, child in declared:
        matcher.match(parent, child, is_declared=True)
    taken = {place for pair in declared for place in pair}
    for parent, child in dict.fromkeys(_proposed(catalog) if infers_links else ()):
        if child not in taken:
            matcher.match(parent, child, is_declared=False)


def _declared(catalog: Catalog, links: Iterable[Any]) -> Iterator[tuple[Place, Place]]:
    for given in (*catalog.links, *links):
        # It may name a table that is yet to be defined. If not, the mistake is reported later.
        with suppress(SchemaError):
            (link,) = resolve_links(catalog, [given])
            for theirs, ours in zip(link.parent_key, link.child_key, strict=True):
                yield (link.parent, theirs), (link.child, ours)


def _proposed(catalog: Catalog) -> Iterator[tuple[Place, Place]]:
    namings = {table: Naming(table, columns) for table, columns in catalog.columns.items()}
    proposer = Proposer(namings)
    parentless: dict[tuple[str, ...], list[Place]] = defaultdict(list)
    for table, child in namings.items():
        for name in child.columns:
            found = sorted(proposer.parents(child, name, bool), key=lambda proposal: -proposal[0])
            found = [proposal for proposal in found if proposal[0] > Clue.PLAIN_ID]
            # A table with an id and a code is referred to by the one of the reference's own type.
            kind = family(child.columns[name])
            alike = [proposal for proposal in found if family(proposal[1].columns[proposal[2]]) == kind]
            typed = {parent.table for _, parent, _ in alike}
            fitting = (each for each in found if each in alike or each[1].table not in typed)
            yield from (((parent.table, key), (table, name)) for _, parent, key in fitting)
            is_named = is_key_like(name) and child.subject(name) and name not in child.own_keys
            if is_named and not any(clue > Clue.SAME_NAME for clue, _, _ in found):
                parentless[child.stems[name]].append((table, name))
    for places in parentless.values():
        first = max(places, key=lambda place: catalog.columns[place[0]][place[1]].is_text)
        yield from ((first, place) for place in places)


class _Matcher:
    def __init__(self, statistics: Statistics, tables: Collection[str]) -> None:
        self._statistics, self._catalog, self._tables = statistics, statistics.catalog, tables
        # A column that has been matched, as a child or as a parent, keeps its spelling.
        self._settled: set[Place] = set()
        self._styles: dict[Place, tuple[Edits, Edits]] = {}

    def match(self, parent: Place, child: Place, *, is_declared: bool) -> None:
        theirs, ours = self._storage(parent), self._storage(child)
        is_possible = (theirs.is_text and (ours.is_text or ours.is_quantity)) or (
            theirs.is_quantity and ours.is_text
        )
        if parent == child or not is_possible or child in self._settled or child[0] not in self._tables:
            return
        to_parent, to_child = self._style(parent) if theirs.is_text else ((), ("integer",))
        if ours.is_quantity:
            if "unpad" not in to_child:
                return
            to_child = ("digits", *(edit for edit in to_child if ":" in edit))
        else:
            to_child = ("text",) * (ours is Storage.LABEL) + ("trim", *to_child)
        is_comparable = theirs.is_text and ours.is_text
        if is_comparable and not (to_parent or self._changes_some(child, to_child)):
            return
        if theirs.is_quantity and not self._has_integers(child):
            return
        if to_parent and parent[0] not in self._tables:
            return
        rows, found, keys = self._matches(parent, to_parent, child, to_child)
        if is_comparable:
            before = self._matches(parent, (), child, ())[1]
            kept = self._matches(parent, (), child, (), unchanged_by=to_child)[1]
            if found <= before or (not to_parent and kept < before):
                return
        parents = self._distinct(parent, to_parent)
        if to_parent and parents < self._distinct(parent, ()):
            return
        if found and (is_declared or 2 * found >= rows or 2 * keys >= parents):
            self._respell(parent, to_parent, child)
            self._respell(child, to_child, parent)

    def _storage(self, place: Place) -> Storage:
        return self._catalog.columns[place[0]][place[1]]

    def _style(self, parent: Place) -> tuple[Edits, Edits]:
        """The edits that give the parent's text one spelling, and those that give a trimmed key the same."""
        if parent not in self._styles:
            head = self._statistics.head(parent[0], parent[1:], _GLANCE_ROWS, present(parent[1:]))
            texts = select({"x": fill("CAST($x AS TEXT)", x=column(parent[1]))}, head, distinct=True)
            self._styles[parent] = _style_of(self._catalog.engine.fetch(texts)[0].to_pylist())
        return self._styles[parent]

    def _changes_some(self, place: Place, edits: Edits) -> bool:
        return self._glimpses(place, fill("$x <> $y", x=self._value(place, ()), y=self._value(place, edits)))

    def _has_integers(self, place: Place) -> bool:
        return self._glimpses(place, fill("$x IS NOT NULL", x=self._value(place, ("trim", "integer"))))

    def _glimpses(self, place: Place, test: Sql) -> bool:
        head = self._statistics.head(place[0], place[1:], _GLANCE_ROWS, present(place[1:]))
        return self._statistics.aggregate(head, [fill("COUNT(*)")], [test])[0] > 0

    def _value(self, place: Place, edits: Edits) -> Sql:
        is_label = self._storage(place) is Storage.LABEL
        return edited(column(place[1]), ("text", *edits) if is_label else edits)

    def _distinct(self, place: Place, edits: Edits) -> int:
        count = fill("COUNT(DISTINCT $x)", x=self._value(place, edits))
        return self._statistics.aggregate(self._catalog.sources[place[0]], [count])[0]

    def _matches(
        self, parent: Place, to_parent: Edits, child: Place, to_child: Edits, unchanged_by: Edits = ()
    ) -> list[int]:
        """The child's rows with a key, those that find a parent, and the parents that are found."""
        sources = self._catalog.sources
        parents = select({"k": self._value(parent, to_parent)}, sources[parent[0]], distinct=True)
        same = fill("$x = $y", x=self._value(child, ()), y=self._value(child, unchanged_by))
        children = select({"k": self._value(child, to_child)}, sources[child[0]], where=[same])
        key = column("k", "parent")
        counts = {
            "keyed": fill("COUNT(*)"),
            "found": fill("COUNT($x)", x=key),
            "parents": fill("COUNT(DISTINCT $x)", x=key),
        }
        on = [fill("$x = $y", x=column("k", "child"), y=key)]
        query = select(
            counts, aliased(children, "child"), joins=[join(aliased(parents, "parent"), on, "LEFT")]
        )
        return list(self._catalog.engine.fetch(query).to_pylist()[0].values())

    def _respell(self, place: Place, edits: Edits, other: Place) -> None:
        self._settled.add(place)
        if edits:
            edits = (
                ("text", *edits) if self._storage(place) is Storage.LABEL and "text" not in edits else edits
            )
            convert(self._catalog, place[0], {place[1]: Conversion(KEY, patterns=edits)})
            self._styles.pop(place, None)
            text = f"Respelt ({', '.join(edits)}) to meet {'.'.join(other)}."
            self._catalog.notes.append(Note("source", place[0], place[1:], text))


def _style_of(keys: Sequence[str]) -> tuple[Edits, Edits]:
    """
    >>> _style_of(["007", "120"]), _style_of(["Al@x.org ", "bo@x.org"])
    (((), ('unpad', 'zeros:3')), (('trim', 'lower'), ('lower',)))
    """
    trimmed = [key.strip(" ") for key in keys]
    own: list[str] = []
    edits: list[str] = []
    if 2 * len(numerals := list(filter(str.isdecimal, trimmed))) > len(trimmed):
        width = min(map(len, numerals))
        padded = {len(key) for key in numerals if len(key) > 1 and key[0] == "0"}
        edits += ["unpad", f"zeros:{width}"] if padded == {width} else ["unpad"]
        own += [] if padded <= {width} else ["unpad"]
    elif trimmed and 2 * sum(bool(_CASELESS.fullmatch(key)) for key in trimmed) > len(trimmed):
        joined = "".join(trimmed)
        edits += ["upper" if joined.isupper() else "lower"]
        own += [] if joined.isupper() or joined == joined.lower() else ["lower"]
    if trimmed != list(keys):
        widths = set(map(len, keys))
        sides = {"spaces after": str.ljust, "spaces before": str.rjust}
        fitting = [
            side for side, pad in sides.items() if [pad(k, max(widths)) for k in trimmed] == list(keys)
        ]
        if fitting and not own:
            edits += [f"{fitting[0]}:{max(widths)}"]
        else:
            own.insert(0, "trim")
    return tuple(own), tuple(edits)
