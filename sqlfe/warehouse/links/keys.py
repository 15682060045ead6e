"""The names by which a table's rows are referred to, and its primary key."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from sqlfe.schema import Relationship, Storage
from sqlfe.sources.names import KEY_WORDS, SERIAL_WORDS, is_code_like, is_key_like, words
from sqlfe.warehouse.statistics import Statistics

ENDINGS = KEY_WORDS | SERIAL_WORDS | {"code", "cd", "ref"}
_LAYERS = frozenset(
    [
        "dim",
        "fct",
        "fact",
        "stg",
        "raw",
        "tbl",
        "tb",
        "src",
        "ods",
        "dataset",
        "data",
        "table",
        "master",
        "list",
        "d",
        "f",
        "t",
    ]
)
_LINE_NUMBERS = {"line", "linenumber", "lineno", "linenum", "seq", "seqno"}
_COMPOSITE_TRIES = 6


class Naming:
    """A table's name and its columns' names, without the decoration that warehouses give them."""

    def __init__(self, table: str, columns: dict[str, Storage]) -> None:
        self.table, self.columns = table, columns
        parts = words(table.rpartition(".")[2])
        self.entity = tuple(word for word in parts if word not in _LAYERS) or parts
        split = {name: words(name) for name in columns}
        firsts = {parts[0] if len(parts) > 1 else "" for parts in split.values()}
        is_prefixed = (
            len(split) > 1 and len(firsts) == 1 and 0 < len(min(firsts)) <= 3 and not firsts & KEY_WORDS
        )
        self.stems = {name: _key_last(parts[1:] if is_prefixed else parts) for name, parts in split.items()}

    def subject(self, name: str) -> tuple[str, ...]:
        """What the column refers to: ("home", "team") for home_team_id, and nothing for id."""
        stem = self.stems[name]
        return stem[:-1] if stem and stem[-1] in ENDINGS else stem

    def is_key(self, name: str) -> bool:
        stem = self.stems[name]
        return bool(stem) and (is_key_like(name) or is_code_like(name) or stem[-1] in ENDINGS)

    @cached_property
    def titles(self) -> dict[str, bool]:
        """What other tables may call this one, and whether that is its full name or a short form."""
        whole = "".join(self.entity)
        short = [whole[:end] for end in range(3, len(whole)) if len(self.entity) == 1]
        tails = ["".join(self.entity[start:]) for start in range(1, len(self.entity))]
        return dict.fromkeys([*short, *tails], False) | {whole: True}

    @cached_property
    def own_keys(self) -> list[str]:
        """The columns named as the key of this very table, such as id and customer_id in customers."""
        whole = "".join(self.entity)
        found = [
            name
            for name, kind in self.columns.items()
            if kind.can_be_key and self.is_key(name) and self.stems[name] not in (("number",), ("num",))
            if (subject := "".join(self.subject(name))) in self.titles
            or not subject
            or (subject.endswith(whole) and name == next(iter(self.columns)))
        ]
        return sorted(found, key=lambda name: not is_key_like(name))


def _key_last(parts: tuple[str, ...]) -> tuple[str, ...]:
    """id_client and fk_client_id read as client_id."""
    if len(parts) > 1 and parts[0] in ("id", "fk", "pk"):
        return parts[1:] if parts[-1] in KEY_WORDS else (*parts[1:], "id")
    return parts


def find_key(
    statistics: Statistics, naming: Naming, links: Sequence[Relationship], time: str | None, *, thorough: bool
) -> tuple[tuple[str, ...], str]:
    """The table's key, which may be empty, and the evidence. Only a `thorough` search tries combinations."""
    table = naming.table
    referenced = [tuple(link.parent_key) for link in links if link.parent == table]
    for key in referenced:
        if statistics.is_unique(table, key):
            return key, "unique, and other rows refer to it"
    first = [
        name for name in list(naming.columns)[:1] if is_key_like(name) and naming.columns[name].can_be_key
    ]
    named = list(dict.fromkeys([*filter(is_key_like, naming.own_keys), *first]))
    for name in statistics.unique_among(table, named):
        return (name,), "unique, and named like a key"
    for key in islice(_combinations(naming, links, referenced, time), _COMPOSITE_TRIES if thorough else 0):
        if statistics.is_unique(table, key):
            return key, "unique together"
    return (), ""


def _combinations(
    naming: Naming, links: Sequence[Relationship], referenced: Sequence[tuple[str, ...]], time: str | None
) -> Iterator[tuple[str, ...]]:
    """Only keys and line numbers take part: a measure that happens to complete a key must stay a measure."""
    if time:
        yield from ((*key, time) for key in referenced)
    foreign = {name for link in links if link.child == naming.table for name in link.child_key}
    linked = [name for name in naming.columns if name in foreign]
    serials = [name for name in naming.columns if "".join(naming.subject(name)[-1:]) in _LINE_NUMBERS]
    yield from ((owner, own) for own in (*naming.own_keys, *serials) for owner in linked if owner != own)
    yield from (tuple(linked[:size]) for size in (2, 3) if len(linked) >= size)
