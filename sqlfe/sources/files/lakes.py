"""Delta and Iceberg tables. Their files also hold deleted and replaced rows, so their logs are followed."""

import os
import re
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sqlfe.errors import SourceError, SqlfeError
from sqlfe.sources.base import Copied, Opening, Refused, Source, needing
from sqlfe.sources.copying import Batches
from sqlfe.sources.files import filesystem
from sqlfe.text import without_passwords

ICEBERG_METADATA = re.compile(r"(^|/)v?(?P<version>\d+)[^/]*\.metadata\.json(\.gz)?$")
_SIGNS = {
    "Delta": r"_delta_log/",
    "Iceberg": r"metadata/[^/]*\.metadata\.json(\.gz)?",
    "Hudi": r"\.hoodie/",
    "Paimon": r"snapshot/snapshot-\d+",
    "Hive ACID": r"(base_\d{7,}|(delete_)?delta_\d{7,}_\d+)[^/]*/[^/]+",
}
_SIGN = re.compile(
    "(?P<folder>(.*/)?)(" + "|".join(f"(?P<k{n}>{s})" for n, s in enumerate(_SIGNS.values())) + ")"
)
_HINT = re.compile(r"/$|metadata|snapshot|base_|delta_")
_BATCH_BYTES = 16_000_000


@dataclass
class Lake(Copied):
    """`place` is a folder or a URL, or the library's own object for the table."""

    place: Any

    def describe(self, name: str, into: Opening) -> Mapping[str, None]:
        with self._explained():
            into.catalog.arrow[name] = self._pin()
        return dict.fromkeys(into.catalog.arrow[name].names)

    def batches(self, columns: Sequence[str], limit: int | None) -> Batches:
        with self._explained():
            rows, waiting, size = self._scan(columns, limit), [], 0
            for batch in rows:
                waiting.append(batch)
                size += batch.get_total_buffer_size()
                if limit or size > _BATCH_BYTES:
                    yield pa.Table.from_batches(waiting).select(columns)
                    waiting, size = [], 0
            yield pa.Table.from_batches(waiting, rows.schema).select(columns)

    @abstractmethod
    def _pin(self) -> pa.Schema:
        """Settle on the current snapshot."""

    @abstractmethod
    def _scan(self, columns: Sequence[str], limit: int | None) -> pa.RecordBatchReader:
        """The rows of that snapshot."""

    def _log_state(self, log: str) -> Hashable:
        is_local = isinstance(self.place, str) and not filesystem.is_url(self.place)
        return filesystem.state_of([self.place + log]) if is_local else None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SqlfeError:
            raise
        except BaseException as error:
            # Neither library has a base for its errors. After a fork deltalake panics, which is no Exception.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            where = f" at {self.place}" if isinstance(self.place, str) else ""
            said = f"Cannot read the {type(self).__name__} table{where}: {error}"
            raise SourceError(without_passwords(said)) from error


class Delta(Lake):
    def _pin(self) -> pa.Schema:
        with needing("delta", f"the Delta table at {self.place}"):
            from deltalake import DeltaTable
        self._table = DeltaTable(self.place) if isinstance(self.place, str) else self.place
        return pa.schema(self._table.schema().to_arrow())

    def _scan(self, columns: Sequence[str], limit: int | None) -> pa.RecordBatchReader:
        # One partition keeps the order of the rows the same from run to run.
        in_order = {"datafusion.execution.target_partitions": 1}
        return pa.RecordBatchReader.from_stream(self._table.scan(list(columns), session_config=in_order))

    def state(self) -> Hashable:
        return self._log_state("_delta_log")


@dataclass
class Iceberg(Lake):
    """`metadata` has the names of the files below `place` that describe the table's versions."""

    metadata: Sequence[str] = ()

    def _pin(self) -> pa.Schema:
        with needing("iceberg", f"the Iceberg table at {self.place}"):
            from pyiceberg.table import StaticTable
        is_path = isinstance(self.place, str)
        self._table = StaticTable.from_metadata(self.place + self._current()) if is_path else self.place
        return self._table.schema().as_arrow()

    def _current(self) -> str:
        """Only the catalogue knows for sure. Without it, the highest version is taken."""
        versions: dict[int, list[str]] = {}
        for name in self.metadata:
            found = ICEBERG_METADATA.search(name)
            versions.setdefault(int(found["version"]) if found else -1, []).append(name)
        latest = versions[max(versions)]
        # A commit has failed, or the table was dropped and made again in the same folder.
        if rivals := next((names for names in (latest, versions.get(0, [])) if len(names) > 1), None):
            raise SourceError(
                f"The Iceberg table at {self.place} has rival versions, {rivals[0]} and {rivals[1]}. "
                "Give the file that your catalogue names, or the table that pyiceberg loads from it."
            )
        return latest[0]

    def _scan(self, columns: Sequence[str], limit: int | None) -> pa.RecordBatchReader:
        return self._table.scan(selected_fields=tuple(columns), limit=limit).to_arrow_batch_reader()

    def state(self) -> Hashable:
        return self._log_state("metadata")


def lake_object(value: object) -> Source | None:
    """A table that deltalake or pyiceberg has loaded, with its credentials and at its version."""
    kind = {"deltalake": Delta, "pyiceberg": Iceberg}.get(type(value).__module__.partition(".")[0])
    return kind(value) if kind else None


def lakes_among(root: str, names: Sequence[str]) -> dict[str, Source]:
    """The folders, among the listed files below `root`, whose files are managed by a log."""
    signs: dict[tuple[str, str], list[str]] = {}
    for found in filter(None, map(_SIGN.fullmatch, filter(_HINT.search, names))):
        kind = next(kind for number, kind in enumerate(_SIGNS) if found[f"k{number}"])
        folder = re.sub(r"([^/]+=[^/]*/)+$", "", found["folder"]) if kind == "Hive ACID" else found["folder"]
        signs.setdefault((folder, kind), []).append(found[0][len(folder) :])
    lakes: dict[str, Source] = {}
    for (folder, kind), shown in signs.items():
        if kind == "Delta":
            lakes[folder] = Delta(root + folder)
        elif kind == "Iceberg":
            lakes.setdefault(folder, Iceberg(root + folder, shown))
        else:
            reason = (
                f"{root + folder} is a {kind} table, whose files also hold old rows. Export it as Parquet."
            )
            lakes.setdefault(folder, Refused(reason, is_optional=True))
    return lakes


def refuse_bare(paths: Sequence[str]) -> None:
    """Refuse local files that belong to such a table."""
    folders = {path.rpartition("/")[0] + "/" for path in paths if not filesystem.is_url(path)}
    above = {folder for inner in folders for folder in filesystem.folders_above(inner)}
    for folder in sorted(above):
        has_log = any(os.path.isdir(folder + log) for log in ("_delta_log", ".hoodie"))  # noqa: PTH112
        if has_log or (
            f"{folder}data/" in above
            and filesystem.matches(f"{filesystem.exactly(folder)}metadata/*.metadata.json", None)
        ):
            raise SourceError(
                f"These files belong to the table at {folder}, and may hold deleted or replaced rows. "
                "Give that folder instead."
            )
