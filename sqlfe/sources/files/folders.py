"""Sorting the files of a folder into tables. Each file is read, or listed with the reason."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from sqlfe.errors import SourceError, SqlfeError
from sqlfe.sources.base import Contents, Refused, Source
from sqlfe.sources.files import filesystem, lakes
from sqlfe.sources.files.base import FileSource
from sqlfe.sources.files.filesystem import Files
from sqlfe.sources.files.kinds import READERS, TABLE_KINDS, Kind, kind_of, split_ending
from sqlfe.sources.files.workbooks import sheets_of
from sqlfe.sources.notes import Note

# How writers end the names of the parts of one table.
_SHARDS = (
    r"^part[-.]\d.*|part-([mr]-)?\d{5}.*",  # Spark, Hadoop, Dask, Arrow
    r"(?<!\d)0\d{5}_\d+(_copy_\d+)?|^\d{8}_\d{6}_\d{5}_.*",  # Hive, Trino
    r"\d{4}_part_\d+",  # Redshift
    r"(?<!\d)0{5}\d{7}|\d{5}-of-\d{5}",  # BigQuery, Beam
    r"(^data_|(?<=_))\d_\d+_\d+",  # Snowflake
    r"(?<![0-9a-f])[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}.*",  # a UUID
)
_SHARD = re.compile(f"[-_.]?({'|'.join(_SHARDS)})$", re.IGNORECASE)
# Such files may be parts, or unrelated tables.
_NUMBERED = re.compile(r"(part|data|chunk)[-_.]?\d.*|[\d_-]+", re.IGNORECASE)
_PARTITION = re.compile(r".+=.*|[\d_-]+")
_BOOKKEEPING = re.compile(
    r"\..*|~\$.*|_(SUCCESS|(common_)?metadata|(started|committed)_.*)|.*(manifest(\.json)?|_\$folder\$)|Thumbs\.db"
)
_TABLE_AT_TOP = re.compile(r"[^._].*\.(parquet|csv|tsv)(\.\w+)?", re.IGNORECASE)
_COMPARED_FILES = 16
# The share of their columns that parts of one table have in common. Unrelated tables share keys and times.
_ALIKE, _ALIKE_IF_NESTED = 0.6, 0.5


class _File(NamedTuple):
    """`folders` are those above it that are no partitions. A part's `stem` lacks its number."""

    name: str
    kind: Kind
    folders: tuple[str, ...]
    stem: str
    is_part: bool

    @property
    def is_surely_data(self) -> bool:
        return self.kind in (Kind.PARQUET, Kind.CSV) or self.is_part


class Folder:
    """The files `names` below `root`, which is called `title`."""

    def __init__(self, root: str, names: Sequence[str], title: str) -> None:
        self._root, self._names, self._title = root, names, title
        self._contents = Contents()
        self._found: list[tuple[tuple[str, ...], Source]] = []
        self._left_out: dict[tuple[str, str, bool], list[str]] = {}

    def tables(self, *, as_one: bool = False) -> Contents:
        """With `as_one`, files of any names are parts of one table if their columns agree."""
        managed = lakes.lakes_among(self._root, self._names)
        self._found += [(tuple(folder.split("/")[:-1]), lake) for folder, lake in managed.items()]
        inside = tuple(managed)
        data = self._data([name for name in self._names if not name.startswith(inside)])
        lakes.refuse_bare([self._root] * any(file.kind is Kind.PARQUET for file in data))
        are_parts = all(
            not file.folders and ("/" in file.name or not file.stem or _NUMBERED.fullmatch(file.stem))
            for file in [file for file in data if file.is_surely_data] or data
        )
        self._sort((), data, as_one or are_parts)
        return self._named()

    def table(self, pattern: str) -> Contents:
        """All the files as one table, as the user's `pattern` asks."""
        data = self._data(self._names)
        lakes.refuse_bare([self._root + file.name for file in data if file.kind is Kind.PARQUET])
        if data:
            main = _of_first_kind(data)
            others = [file for file in data if file.kind is not main[0].kind]
            for file in others:
                self._leave_out(file.name, f"It is not {main[0].kind}, as the other parts are.")
            self._add((), main, others, [pattern] if len(main) == len(self._names) else None)
        return self._named()

    def _data(self, names: Sequence[str]) -> list[_File]:
        marks = {name for name in names if "_started_" in name or "_committed_" in name}
        begun = {
            name.rpartition("_")[2] for name in marks if name.replace("_started_", "_committed_") not in marks
        }
        # Beside other tables, a folder such as 2023 is a table too, and no partition.
        tops = {name.partition("/")[0] for name in names if _TABLE_AT_TOP.fullmatch(name)}
        plain_levels = 0 if all(map(_PARTITION.fullmatch, tops)) else 1
        data = []
        for name in names:
            *folders, own = name.rstrip("/").split("/")
            stem = split_ending(own)[0]
            if any(map(_BOOKKEEPING.fullmatch, (*filter(filesystem.is_hidden, folders), own))):
                self._leave_out(name, "It is hidden, or a writer's bookkeeping.", is_data=False)
            elif any(map(filesystem.is_hidden, (*folders, own))):
                self._leave_out(name, "A name that starts with _ marks unfinished output. If not, rename it.")
            elif filesystem.is_unfinished(own) or any(f"-tid-{task}-" in own for task in begun):
                self._leave_out(name, "Its writer has not finished.")
            elif name.endswith("/"):
                self._leave_out(name, "It cannot be opened. Check its permissions, or where it links to.")
            elif (kind := kind_of(self._root + name)) is Kind.DATABASE:
                self._leave_out(name, "It is a database. Connect to it by itself.")
            elif kind is Kind.OTHER:
                self._leave_out(
                    name, f"It is not {TABLE_KINDS}. If it holds a table, export it as one of those."
                )
            else:
                plain = tuple(
                    f for at, f in enumerate(folders) if at < plain_levels or not _PARTITION.fullmatch(f)
                )
                shard = _SHARD.search(stem)
                file = _File(name, kind, plain, stem[: shard.start()] if shard else stem, bool(shard))
                if (shard or folders or _NUMBERED.fullmatch(stem)) and self._is_empty(file):
                    self._leave_out(name, "It is empty.", is_data=not shard)
                else:
                    data.append(file._replace(kind=Kind.CSV) if shard and kind is Kind.TEXT else file)
        return data

    def _is_empty(self, file: _File) -> bool:
        if filesystem.is_url(self._root):
            return False
        # Compressed, nothing takes a few dozen bytes.
        if os.path.getsize(self._root + file.name) > 100:  # noqa: PTH202
            return False
        with filesystem.read(self._root + file.name) as text:
            return not text.read(100).strip()

    def _sort(self, place: tuple[str, ...], data: list[_File], as_one: bool) -> None:
        if as_one and data:
            main = _of_first_kind(data)
            others = [file for file in data if file.kind is not main[0].kind]
            is_whole = all(not file.is_surely_data or not file.stem for file in others)
            if is_whole and main[0].kind is not Kind.WORKBOOK and self._are_alike(main):
                self._add(place, main, others)
                data = [file for file in others if not file.is_surely_data]
        depth = len(place)
        here = [file for file in data if len(file.folders) == depth]
        for (stem, kind), group in _grouped(here, lambda file: (file.stem, file.kind)).items():
            if kind is Kind.WORKBOOK:
                for file in group:
                    self._add_workbook(place, file)
            else:
                self._add((*place, stem) if stem else place, group, [], self._patterns(group, stem))
        below = (file for file in data if len(file.folders) > depth)
        for folder, group in _grouped(below, lambda file: file.folders[depth]).items():
            self._sort((*place, folder), group, as_one=True)

    def _are_alike(self, data: Sequence[_File]) -> bool:
        """Parts may gain columns over time, or lose a few."""
        tables = [group[0] for group in _grouped(data, lambda file: (file.folders, file.stem)).values()]
        if len(tables) == 1 or filesystem.is_url(self._root):
            return len({file.folders for file in tables}) == 1
        series = _grouped(tables, lambda file: re.sub(r"\d+", "", "/".join((*file.folders, file.stem))))
        sample = [
            (name, file)
            for name, group in list(series.items())[:: 1 + len(series) // (4 * _COMPARED_FILES)]
            for file in group[:: 1 + len(group) // _COMPARED_FILES]
        ]
        try:
            columns = [
                (name, set(READERS[file.kind].column_names(self._root + file.name))) for name, file in sample
            ]
        except (SqlfeError, OSError, ValueError, pa.ArrowException):
            return len(series) == 1  # Reading the file then says what is wrong with it.
        for (one, first), (other, second) in pairwise(columns):
            shared = len(first & second) / max(len(first | second), 1)
            is_nested = first <= second or second <= first
            if not (shared > _ALIKE or (is_nested and (shared >= _ALIKE_IF_NESTED or one == other))):
                return False
        return True

    def _add(
        self,
        place: tuple[str, ...],
        parts: list[_File],
        others: list[_File],
        patterns: list[str] | None = None,
    ) -> None:
        names = [file.name for file in parts]
        found = Files(self._root, names, patterns or self._patterns(parts))
        # Hive and Redshift write text with neither an ending nor, by default, a header.
        is_bare_text = parts[0].kind is Kind.CSV and not re.search(r"\.(csv|tsv|tab|psv)", names[0], re.I)
        is_optional = is_bare_text or not any(file.is_surely_data for file in parts)
        source: Source = READERS[parts[0].kind](found, is_optional)
        if other := next((file for file in others if file.is_surely_data), None):
            source = Refused(
                f"{found.label} holds both {parts[0].kind} and {other.kind} files, such as {other.name}. "
                "Name one kind with a pattern such as *.parquet."
            )
        self._found.append((place, source))

    def _patterns(self, parts: Sequence[_File], stem: str = "") -> list[str]:
        """Patterns that also match later parts, of that `stem`, unless they would match other files."""
        start = filesystem.exactly(stem) + "*" * parts[0].is_part if stem else "[!._]*"
        places = {(f.name.rpartition("/")[0], split_ending(f.name.rpartition("/")[2])[1]) for f in parts}
        shapes = {
            "/".join([*(_wildcard(step) for step in folder.split("/") if step), start + ending])
            for folder, ending in places
        }
        matchers, ours = [re.compile(_regex(shape)) for shape in shapes], {file.name for file in parts}
        near = [name for name in self._names if stem in name]
        if all(sum(bool(m.fullmatch(name)) for m in matchers) == (name in ours) for name in near):
            return [filesystem.exactly(self._root) + shape for shape in sorted(shapes)]
        return Files.listed(self._root, sorted(ours)).patterns

    def _add_workbook(self, place: tuple[str, ...], file: _File) -> None:
        try:
            book = sheets_of(self._root + file.name, file.stem or self._title, keep_title=True)
        except SourceError as error:
            self._leave_out(file.name, str(error))
            return
        self._contents.notes += book.notes
        for name, sheet in book.tables:
            sheet.is_optional = True
            self._found.append(
                ((*place, name) if len(book.tables) == 1 else (*place, file.stem, name), sheet)
            )

    def _leave_out(self, name: str, reason: str, *, is_data: bool = True) -> None:
        folder = name.partition("/")[0] if "/" in name.rstrip("/") else name
        self._left_out.setdefault((folder, reason, is_data), []).append(name)

    def _named(self) -> Contents:
        """A table goes by its last name, without any ending, or by its whole path where that is taken."""
        contents = self._contents
        lasts = {place: split_ending((place or (self._title,))[-1])[0] for place, _ in self._found}
        uses = Counter(lasts[place].lower() for place, _ in self._found)
        taken: set[str] = set()
        for place, source in sorted(self._found, key=lambda pair: pair[1].is_optional):
            last = lasts[place]
            name = ".".join(place) if place and uses[last.lower()] > 1 else last
            if source.is_optional and name.lower() in taken:
                label = (
                    source.files.label if isinstance(source, FileSource) else getattr(source, "path", name)
                )
                contents.skip(
                    label.removeprefix(self._root), f"Another table is called {name!r}. Rename one."
                )
            else:
                taken.add(name.lower())
                contents.tables.append((name, source))
                contents.aliases |= {".".join(place): name} if place else {}
                if isinstance(source, FileSource) and len(parts := source.files.names) > 1:
                    text = f"Read from {len(parts):,} files, {parts[0]} to {parts[-1]}."
                    contents.notes.append(Note("source", name, (), text))
        contents.tables.sort(key=lambda pair: pair[0])
        for (_, reason, is_data), names in self._left_out.items():
            shown = ", ".join(names[1:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")
            text = f"{reason} The same holds for {shown}." if shown else reason
            contents.notes.append(Note("skipped" if is_data else "source", names[0].rstrip("/"), (), text))
        return contents


def _of_first_kind(data: Sequence[_File]) -> list[_File]:
    kinds = {file.kind for file in data if file.is_surely_data} or {file.kind for file in data}
    first = next(kind for kind in Kind if kind in kinds)
    return [file for file in data if file.kind is first]


def _grouped(data: Iterable[_File], key: Callable[[_File], Any]) -> dict[Any, list[_File]]:
    groups: dict[Any, list[_File]] = {}
    for file in data:
        groups.setdefault(key(file), []).append(file)
    return groups


def _wildcard(folder: str) -> str:
    if not _PARTITION.fullmatch(folder):
        return filesystem.exactly(folder)
    return f"{filesystem.exactly(folder.partition('=')[0])}=*" if "=" in folder else "[0-9]*"


def _regex(shape: str) -> str:
    """One of our own patterns, in which [?] is an escaped ?. Unlike in fnmatch, * stops at a slash."""
    pieces = re.findall(r"\[!?[^]]+]|.", shape, re.DOTALL)
    classes = {"*": "[^/]*", "[!._]": "[^._/]", "[0-9]": "[0-9]"}
    return "".join(classes.get(piece) or re.escape(piece[len(piece) // 2]) for piece in pieces)
