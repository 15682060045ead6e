"""What features may do with each column."""

import re
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np
import pyarrow as pa

from sqlfe.compiler.syntax import column, fill
from sqlfe.schema import Role, Storage
from sqlfe.sources.formats.fields import is_field
from sqlfe.sources.formats.time_units import STEPS
from sqlfe.sources.frames import index_columns
from sqlfe.sources.names import is_code_like, is_key_like
from sqlfe.warehouse.columns.conversions import is_derived
from sqlfe.warehouse.statistics import Statistics

_INDEX_NAME = re.compile(
    r"unnamed: ?\d+(\.\d+)?|__index_level_\d+__|level_\d+|column0+|_c0"
    r"|index|idx|rn|row_?(n[or]|num|number|index)?",
    re.IGNORECASE,
)
# Values of a quantity that fill this share of their range would repeat somewhere.
_DENSE_SHARE = 0.1
# Chance leaves the values all different once in e to the power of this.
_REPEATS_EXPECTED = 20
# A short table that is sorted by a whole quantity, such as ages or years, looks just like a numbered one.
_LEAST_NUMBERED = 100

_GLANCE_ROWS = 1_000
_TEXT_CELLS, _TEXT_ROWS, _WORDED_ROWS = 400_000, 20_000, 1_000
# Text with fewer values than this is a category, however long they are.
_FEW_VALUES = 30
# A title is seldom repeated, and has a few words. A sentence has more, and may be repeated.
_TITLE_SHARE, _TITLE_WORDS, _SENTENCE_WORDS, _LIST_ITEMS = 0.2, 2.5, 7, 1.3
_ITEM = re.compile(r"[^,;|<>\s][^,;|<>]*")


def infer_roles(statistics: Statistics, table: str, keyed: Collection[str]) -> dict[str, tuple[Role, str]]:
    """Each column's role and the reason for it. `keyed` are the columns in a key or a link."""
    catalog = statistics.catalog
    columns = catalog.columns[table]
    free = [name for name, kind in columns.items() if name not in keyed and kind.can_be_key]
    unique = statistics.unique_among(table, list(filter(is_key_like, free)))
    roles = {name: infer_role(name, kind, keyed=keyed, unique=unique) for name, kind in columns.items()}
    plain = [name for name in free if name not in unique]
    for name in _row_numbers(statistics, table, [n for n in plain if columns[n] is Storage.INTEGER]):
        roles[name] = Role.UNUSABLE, "it numbers the rows, and their order may follow the target"
    for name in _free_texts(statistics, table, [n for n in plain if columns[n] is Storage.TEXT]):
        roles[name] = Role.TEXT, "free text, read by its words"
    for name, conversion in catalog.conversions.get(table, {}).items():
        if is_derived(name, conversion) and conversion.format == STEPS.name:
            roles[conversion.sources[0]] = Role.UNUSABLE, f"it is read as the time {name}"
        elif is_field(conversion):
            roles[conversion.sources[0]] = Role.UNUSABLE, f"its fields are read as columns, such as {name}"
    return roles


def infer_role(
    name: str, storage: Storage, *, keyed: Collection[str], unique: Collection[str]
) -> tuple[Role, str]:
    """A column's role as far as its name and type tell, and the reason for it."""
    if storage is Storage.OTHER:
        return Role.UNUSABLE, "its type (a list of numbers, a map or the like) cannot be used"
    if storage.is_time:
        return Role.TIME, "a date or timestamp"
    if name in keyed:
        return Role.IDENTIFIER, "part of a key or a link"
    if storage is Storage.BINARY:
        return Role.UNUSABLE, "it is binary, and in no link"
    if name in unique:
        return Role.IDENTIFIER, "named like a key, and unique"
    if storage is Storage.BOOLEAN:
        return Role.NUMBER, "true or false, read as 1 or 0"
    if not storage.is_number:
        return Role.CATEGORY, "text"
    if is_key_like(name) or is_code_like(name):
        return Role.CATEGORY, "named like a code, so never summed"
    return Role.NUMBER, "a number"


def can_play(storage: Storage, role: Role) -> bool:
    fits = {
        Role.NUMBER: storage.is_number,
        Role.TIME: storage.is_time,
        Role.TEXT: storage.is_text,
        Role.UNUSABLE: True,
    }
    return fits.get(role, storage is not Storage.OTHER)


def is_serial(statistics: Statistics, table: str, name: str) -> bool:
    """Whether a number's values lie as close together as those of a counter."""
    ((count, span),) = _counts_and_spans(statistics, table, [name])
    return count >= _DENSE_SHARE * span


def _counts_and_spans(statistics: Statistics, table: str, names: Sequence[str]) -> list[tuple[int, float]]:
    asked = ("COUNT($x)", "CAST(MAX($x) AS DOUBLE) - CAST(MIN($x) AS DOUBLE) + 1")
    values = [fill(ask, x=column(name)) for name in names for ask in asked]
    found = iter(statistics.aggregate(statistics.catalog.sources[table], values))
    return [(count, span or 1) for count, span in zip(found, found, strict=True)]


def _row_numbers(statistics: Statistics, table: str, integers: Sequence[str]) -> list[str]:
    """A saved index is told by its name. Or it is in order, and too dense to be all different by chance."""
    named = list(filter(_INDEX_NAME.fullmatch, integers))
    # Frames that were put end to end repeat their indexes, so pandas' own names for one are enough.
    saved = [name for name in named if re.match("unnamed|__", name, re.IGNORECASE)]
    rows = statistics.rows(table) if integers else 0
    varied = _in_order(statistics, table, integers) if integers and rows >= _LEAST_NUMBERED else []
    dense = [
        name
        for name, (count, span) in zip(varied, _counts_and_spans(statistics, table, varied), strict=True)
        if count == rows and count >= _DENSE_SHARE * span and count**2 / (2 * span) >= _REPEATS_EXPECTED
    ]
    return saved + statistics.unique_among(table, list(dict.fromkeys([*named, *dense])))


def _in_order(statistics: Statistics, table: str, names: Sequence[str]) -> list[str]:
    """The columns that rise or fall through the first rows. A data frame's index may have been shuffled."""
    indexes = index_columns(statistics.catalog.arrow.get(table))
    head = statistics.catalog.engine.fetch(statistics.head(table, names, _GLANCE_ROWS))

    def is_monotonic(cells: pa.ChunkedArray) -> bool:
        steps = np.diff(np.array(cells.to_pylist(), float))
        return bool((steps > 0).all() or (steps < 0).all())

    return [
        name
        for name, cells in zip(names, head.columns, strict=True)
        if name in indexes or is_monotonic(cells)
    ]


def _free_texts(statistics: Statistics, table: str, texts: Sequence[str]) -> list[str]:
    if not texts:
        return []
    rows = max(_WORDED_ROWS, min(_TEXT_ROWS, _TEXT_CELLS // len(texts)))
    head = statistics.catalog.engine.fetch(statistics.head(table, texts, rows))
    found = []
    for name, cells in zip(texts, head.columns, strict=True):
        filled = cells.drop_null()
        values = filled.unique()
        if len(values) >= _FEW_VALUES and _is_free_text(
            values[:_WORDED_ROWS].to_pylist(), len(values) / len(filled)
        ):
            found.append(name)
    return found


def _is_free_text(values: Sequence[str], distinct_share: float) -> bool:
    """Sentences, titles, or lists of tags from a vocabulary that is smaller than the number of lists."""
    values = [value[:1_000] for value in values]
    words = fmean(len(value.split()) for value in values)
    if words >= _SENTENCE_WORDS or (words >= _TITLE_WORDS and distinct_share >= _TITLE_SHARE):
        return True
    lists = [_ITEM.findall(value) for value in values]
    tags = {tag for items in lists for tag in items}
    return fmean(map(len, lists)) >= _LIST_ITEMS and 4 * len(tags) <= sum(map(len, lists))
