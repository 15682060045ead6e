"""The parents that a column's name points at."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum

from sqlfe.schema import Storage
from sqlfe.sources.names import is_key_like
from sqlfe.warehouse.links.keys import Naming

# What a row calls another row of its own table.
_PEERS = re.compile(
    "parent|manager|supervisor|boss|reportto|referrer|referredby|mgr|mentor|sponsor|invitedby|inviter|spouse"
    "|mother|father|(in)?replyto|duplicateof|previou|prev|predecessor|original"
)
# One of two references to a table, such as player_a_id or account_id_to.
_SIDE = "(?:[ab12]|home|away|from|to|old|new|left|right)"
_SIDED = re.compile(f"(.+) {_SIDE} id|(.+) id {_SIDE}")
# Text by which people are known outside the database.
_HANDLES = {"email", "mail", "emailaddress", "username", "login", "msisdn"}
_PEOPLE = {"user", "employee", "staff", "person", "member", "account"}
_AGENTS = {
    "by",
    "owner",
    "author",
    "assignee",
    "sender",
    "recipient",
    "receiver",
    "rep",
    "manager",
    "creator",
}
_DESCRIPTIONS = {"name", "title", "description", "label", "type", "status", "comment", "value", "text"}


class Clue(IntEnum):
    """How a column's name points at a parent, from the weakest to the strongest."""

    PLAIN_ID = 0
    ROLE = 1
    SAME_NAME = 2
    BARE = 3
    SHORT_FORM = 4
    TABLE_NAME = 5


class Proposer:
    def __init__(self, namings: Mapping[str, Naming]) -> None:
        self._namings = namings
        self._by_title: dict[str, list[Naming]] = defaultdict(list)
        self._by_stem: dict[str, list[tuple[Naming, str]]] = defaultdict(list)
        self._by_handle: dict[str, list[tuple[Naming, str]]] = defaultdict(list)
        for naming in namings.values():
            for name in naming.columns:
                if handle := _handle(naming, name):
                    self._by_handle[handle].append((naming, name))
            for title in naming.titles:
                self._by_title[title].append(naming)
            for name in referable(naming):
                self._by_stem["".join(naming.stems[name])].append((naming, name))

    def parents(
        self, child: Naming, name: str, is_unique: Callable[[], bool]
    ) -> Iterator[tuple[Clue, Naming, str]]:
        """Each table and key that the column may refer to. `is_unique` tells if the column is."""
        subject, stem, is_key = child.subject(name), child.stems[name], child.is_key(name)
        # In awards_players, a player_id that repeats only looks like the table's own key.
        is_own = name in child.own_keys and (child.titles.get("".join(subject), True) or is_unique())
        for start in range(len(subject)):
            title = "".join(subject[start:])
            for parent in self._by_title.get(title, ()):
                is_full = parent.titles[title]
                if is_key and ((is_full and not start) or not is_own):
                    clue = Clue.TABLE_NAME if is_full and not start else Clue.SHORT_FORM
                    yield from ((clue, parent, key) for key in parent.own_keys)
                elif is_full and not is_key and (not start or child.columns[name] is Storage.TEXT):
                    yield from ((Clue.BARE, parent, key) for key in parent.own_keys)
        if sided := _SIDED.fullmatch(" ".join(stem)):
            title = (sided[1] or sided[2]).replace(" ", "")
            parents = (parent for parent in self._by_title.get(title, ()) if parent.titles[title])
            yield from ((Clue.SHORT_FORM, parent, key) for parent in parents for key in parent.own_keys)
        for start in range(len(stem) if is_key else min(1, len(stem))):
            for parent, key in () if is_own else self._by_stem.get("".join(stem[start:]), ()):
                yield Clue.SAME_NAME, parent, key
        for parent, key in self._by_handle.get(_handle(child, name), ()):
            if parent is not child or key != name:
                yield Clue.SAME_NAME, parent, key
        if is_key_like(name) and not subject:
            others = (parent for parent in self._namings.values() if parent is not child)
            alike = (
                (parent, key) for parent in others for key in parent.own_keys if parent.stems[key] == stem
            )
            yield from ((Clue.PLAIN_ID, parent, key) for parent, key in alike)
        if _PEERS.fullmatch("".join(subject)):
            yield from ((Clue.SAME_NAME, child, key) for key in child.own_keys[:1])
        if subject and subject[-1] in _AGENTS and (is_key or subject[-1] == "by"):
            people = (parent for parent in self._namings.values() if "".join(parent.entity[-1:]) in _PEOPLE)
            yield from ((Clue.ROLE, parent, key) for parent in people for key in parent.own_keys[:1])


def _handle(naming: Naming, name: str) -> str:
    """The kind of handle that a text column holds, such as "mail" for billing_email, or nothing."""
    endings = ("".join(naming.stems[name][-size:]) for size in (1, 2))
    found = next((ending for ending in endings if ending in _HANDLES), "")
    return "" if naming.columns[name] is not Storage.TEXT else "mail" if "mail" in found else found


def referable(naming: Naming) -> list[str]:
    """The columns that another table may refer to by repeating their name."""
    first = next(iter(naming.columns))
    is_natural = (
        naming.columns[first] is Storage.TEXT and "".join(naming.stems[first][-1:]) not in _DESCRIPTIONS
    )
    # Beside a bare id, another key may be the one that is referred to.
    candidates = list(filter(naming.subject, naming.own_keys)) or [
        name for name in naming.columns if naming.is_key(name) or (name == first and is_natural)
    ]
    return [name for name in candidates if naming.columns[name].can_be_key and naming.subject(name)]
