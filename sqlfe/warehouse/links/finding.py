"""Inferring links. Names, and sometimes values, propose them; types, uniqueness and containment decide."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import combinations, groupby

from sqlfe.compiler.syntax import column, fill
from sqlfe.schema import Relationship, Storage
from sqlfe.sources.names import is_key_like, names_a_period
from sqlfe.sources.notes import Note
from sqlfe.warehouse.checks import key_type_problem
from sqlfe.warehouse.columns.roles import is_serial
from sqlfe.warehouse.links import overlaps
from sqlfe.warehouse.links.clues import Clue, Proposer
from sqlfe.warehouse.links.keys import Naming
from sqlfe.warehouse.statistics import Statistics

_CALENDARS = {"date", "calendar", "day", "time", "calendardate", "calendarday", "month"}
# A plain id with more values for its rows than this is the table's own, with a few duplicates.
_REPEATING_SHARE = 0.8
# The share of a child's keys that its parent must hold. The better the name, the more orphans are forgiven.
_FOUND, _FOUND_IF_WELL_NAMED = 0.9, 0.5
# A key that repeats in at most this share of the rows is a key with duplicates.
_DUPLICATES = 0.05
_OUTER_IDS = "SELECT $x FROM $rows WHERE $x IS NOT NULL ORDER BY $x {} LIMIT 20"
_WORDING = {
    Clue.PLAIN_ID: "named like its key, and fitting no other table",
    Clue.ROLE: "named for a role that its rows play",
    Clue.SAME_NAME: "named like its key",
    Clue.BARE: "named after the table",
    Clue.SHORT_FORM: "named after a short form of the table",
    Clue.TABLE_NAME: "named after the table",
}


class LinkFinder:
    """Finds the links that touch an `undecided` table, beside those already `known`."""

    def __init__(
        self,
        statistics: Statistics,
        namings: Mapping[str, Naming],
        undecided: Collection[str],
        known: Sequence[Relationship],
    ) -> None:
        self._statistics, self._namings, self._undecided = statistics, namings, undecided
        self._taken = {(link.child, name) for link in known for name in link.child_key}
        self._known = list(known)
        self.evidence: dict[Relationship, str] = {}
        self.cautions: list[Note] = []
        self._positions = {table: position for position, table in enumerate(namings)}
        self._telling_ids = cache(self._outer_ids)
        self._proposer = Proposer(namings)
        settled = self._taken | self._link_composites()
        for child in namings.values():
            for name, kind in child.columns.items():
                if kind.can_be_key and (child.table, name) not in settled:
                    self._link_column(child, name)
        self._link_calendars()
        self._link_unnamed(settled)

    def _link_column(self, child: Naming, name: str) -> None:
        """A column refers to one parent at most: the best named of those that hold its values."""

        def is_unique() -> bool:
            return bool(self._statistics.unique_among(child.table, [name]))

        proposals = sorted(self._proposer.parents(child, name, is_unique), key=lambda proposal: -proposal[0])
        for clue, alike in groupby(proposals, key=lambda proposal: proposal[0]):
            links = dict.fromkeys(
                Relationship(parent.table, child.table, [key], [name]) for _, parent, key in alike
            )
            if clue is Clue.PLAIN_ID:
                links = dict.fromkeys(filter(self._is_more_than_chance, links))
            judged = {link: verdict for link in links if (verdict := self._judge(link, clue))}
            if judged:
                best = max(judged, key=lambda link: judged[link][0])
                if clue > Clue.ROLE or len(judged) == 1:
                    self.evidence[best] = f"{_WORDING[clue]}; {judged[best][1]}"
                return

    def _is_more_than_chance(self, link: Relationship) -> bool:
        """Any two tables number their rows from 1, so a plain id must repeat or be no serial number."""
        statistics, parent, child = self._statistics, link.parent, link.child
        if statistics.unique_among(child, link.child_key):
            ours, theirs = (
                self._telling_ids(child, link.child_key[0]),
                self._telling_ids(parent, link.parent_key[0]),
            )
            # Of two tables with the same ids, the smaller or else the later one extends the other.
            ranks = [(-statistics.rows(table), self._positions[table]) for table in (parent, child)]
            if ours.isdisjoint(theirs) or ranks[0] > ranks[1]:
                return False
        else:
            seen = statistics.profile(child)[link.child_key[0]]
            # Rows that name the parent in another column are versions of things of their own.
            if seen.distinct > _REPEATING_SHARE * seen.rows or self._names_parent(link):
                return False
        if key_type_problem(statistics, link) or not statistics.unique_among(parent, link.parent_key):
            return False
        rows, _, unused = statistics.strays(Relationship(child, parent, link.child_key, link.parent_key))
        return 2 * unused <= rows

    def _outer_ids(self, table: str, name: str) -> set[object]:
        """A few of the least and greatest ids, unless they are serial numbers."""
        catalog = self._statistics.catalog
        if catalog.columns[table][name].is_number and is_serial(self._statistics, table, name):
            return set()
        ends = (
            fill(_OUTER_IDS.format(order), rows=catalog.sources[table], x=column(name))
            for order in ("ASC", "DESC")
        )
        return {value for query in ends for value in catalog.engine.fetch(query)[0].to_pylist()}

    def _names_parent(self, link: Relationship) -> bool:
        child = self._namings[link.child]
        proposals = (found for name in child.columns for found in self._proposer.parents(child, name, bool))
        return any(parent.table == link.parent and clue >= Clue.BARE for clue, parent, _ in proposals)

    def _link_calendars(self) -> None:
        """A day refers to a table of days: by a key such as OrderDateKey, or else by that table's name."""
        for parent in self._namings.values():
            days = [name for name, kind in parent.columns.items() if kind is Storage.DATE]
            days.sort(key=lambda name: not is_key_like(name))
            is_calendar = "".join(parent.entity) in _CALENDARS
            if not days or not (is_calendar or is_key_like(days[0])):
                continue
            stem = parent.stems[days[0]]
            for child in self._namings.values():
                for name, kind in child.columns.items():
                    is_namesake = is_key_like(name) and child.stems[name][-len(stem) :] == stem
                    is_free = child is not parent and (child.table, name) not in self._taken
                    if (
                        kind is Storage.DATE
                        and is_free
                        and (is_calendar or (is_namesake and self._is_leaf(parent)))
                    ):
                        link = Relationship(parent.table, child.table, days[:1], [name])
                        if verdict := self._judge(link, Clue.SAME_NAME):
                            self.evidence[link] = f"a day of that calendar; {verdict[1]}"
                            self._taken.add((child.table, name))

    def _link_unnamed(self, settled: Collection[tuple[str, str]]) -> None:
        linked = {*settled, *((link.child, name) for link in self.evidence for name in link.child_key)}
        proposed = dict.fromkeys(overlaps.by_day(self._statistics, self._namings), "a day of that table")
        proposed |= dict.fromkeys(
            overlaps.by_text(self._statistics, self._namings, linked), "text that is its key"
        )
        for link, clue in proposed.items():
            if link not in self._known and (verdict := self._judge(link, Clue.ROLE)):
                self.evidence[link] = f"{clue}; {verdict[1]}"

    def _is_leaf(self, naming: Naming) -> bool:
        return not any(link.child == naming.table for link in (*self._known, *self.evidence))

    def _judge(self, link: Relationship, clue: Clue) -> tuple[float, str] | None:
        """The share of the child's keys that the parent holds and the evidence, if the link stands."""
        statistics, key = self._statistics, tuple(link.parent_key)
        reverse = Relationship(link.child, link.parent, link.child_key, link.parent_key)
        is_open = link.child in self._undecided or link.parent in self._undecided
        if not is_open or link == reverse or reverse in self.evidence or reverse in self._known:
            return None
        is_strong = clue >= Clue.SHORT_FORM
        if problem := key_type_problem(statistics, link):
            if clue is Clue.TABLE_NAME and is_key_like(key[0]) and link.parent != link.child:
                self._caution(link, problem)
            return None
        standing = "unique there" if statistics.is_unique(link.parent, key) else None
        if not standing and clue is Clue.TABLE_NAME and not (standing := self._despite_repeats(link)):
            self._caution(link, f"{link.parent}.{key[0]} is far from unique.")
        if not standing:
            return None
        rows, nulls, orphans = statistics.strays(link)
        if rows == nulls:
            return (0.0, "it has no values to check") if is_strong else None
        share = 1 - orphans / (rows - nulls)
        is_namesake = clue is Clue.SAME_NAME and len(key) == 1
        # Unlike small numbers, texts seldom coincide by chance.
        is_text = self._namings[link.parent].columns[key[0]] is Storage.TEXT
        if share < (_FOUND_IF_WELL_NAMED if is_strong or (is_namesake and is_text) else _FOUND):
            # The parent may be a sample, such as the labelled customers among all who have events.
            may_be_sample = is_strong or (is_namesake and is_key_like(key[0]) and not names_a_period(key[0]))
            parents = statistics.strays(reverse) if may_be_sample and share else None
            if (
                not parents
                or parents.orphans > parents.rows / 2
                or (not is_strong and statistics.is_unique(link.child, tuple(link.child_key)))
            ):
                if clue is Clue.TABLE_NAME:
                    self._caution(link, f"Only {share:.0%} of its values occur there.")
                return None
        return share, f"{standing}; {share:.1%} of its values are found"

    def _despite_repeats(self, link: Relationship) -> str | None:
        """A history is a parent. So is a table with a few duplicates, which are reported when it is used."""
        parent, key = self._namings[link.parent], link.parent_key[0]
        if link.parent == link.child or (
            self._statistics.unique_among(link.parent, parent.own_keys[:1])
            and key not in parent.own_keys[:1]
            and not is_key_like(key)
        ):
            return None
        for name, kind in parent.columns.items():
            if kind.is_time and self._statistics.is_unique(link.parent, (key, name)):
                return f"unique there together with {name}"
        seen = self._statistics.profile(link.parent)[key]
        return (
            "nearly unique there"
            if seen.rows - seen.nulls - seen.distinct <= max(1, _DUPLICATES * seen.rows)
            else None
        )

    def _caution(self, link: Relationship, why: str) -> None:
        text = f"Named after {link.parent}, but not linked to it. {why}"
        self.cautions.append(Note("caution", link.child, tuple(link.child_key), text, link.parent))

    def _link_composites(self) -> set[tuple[str, str]]:
        """Link to the tables with a composite key, and return the child columns that this settles."""
        holders: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        parts = {table: _key_parts(naming) for table, naming in self._namings.items()}
        for table, names in parts.items():
            for name in names:
                holders[self._namings[table].stems[name]][table] = name
        settled: set[tuple[str, str]] = set()
        for table, parent in self._namings.items():
            shared = [name for name in parts[table] if len(holders[parent.stems[name]]) > 1][:5]
            if len(shared) < 2 or self._statistics.unique_among(table, parent.own_keys or shared[:1]):
                continue
            for key in (key for size in (2, 3) for key in combinations(shared, size)):
                holding = [holders[parent.stems[name]] for name in key]
                children = [
                    child for child in holding[0] if child != table and all(child in h for h in holding)
                ]
                if not children or not self._statistics.is_unique(table, key):
                    continue
                for child in children:
                    link = Relationship(table, child, key, [holder[child] for holder in holding])
                    is_free = not any((child, name) in self._taken for name in link.child_key)
                    is_owned_there = set(link.child_key) & set(self._namings[child].own_keys)
                    if is_free and not is_owned_there and (verdict := self._judge(link, Clue.SAME_NAME)):
                        self.evidence[link] = f"named like its key of {len(key)} columns; {verdict[1]}"
                        # A vehicle numbered within its accident already leads to that accident.
                        if any(parent.titles.get("".join(parent.subject(name))) for name in key):
                            settled |= {(child, name) for name in link.child_key}
                break
        return settled


def _key_parts(naming: Naming) -> list[str]:
    return [
        name
        for name, kind in naming.columns.items()
        if kind.can_be_key and naming.is_key(name) and naming.subject(name)
    ]
