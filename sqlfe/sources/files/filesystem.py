"""Listing and reading files, on this machine or behind a URL."""

import glob
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from sqlfe.compiler.syntax import fill, literal
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.errors import EngineError, SourceError

_UNFINISHED = re.compile(r"\.(tmp|temp|part|partial|inprogress(\..*)?|crdownload|_COPYING_)$", re.I)


class Files(NamedTuple):
    """The files of one table, by their `names` below `root`, which ends in a slash.

    `patterns` are what exports read: the same files, and where possible also parts that are added later.
    We read the files by name, as DuckDB expands a pattern in an order that differs between machines.
    """

    root: str
    names: list[str]
    patterns: list[str]

    @classmethod
    def listed(cls, root: str, names: list[str]) -> "Files":
        return cls(root, names, [exactly(root + name) for name in names])

    @property
    def paths(self) -> list[str]:
        return [self.root + name for name in self.names]

    @property
    def is_local(self) -> bool:
        return not is_url(self.root)

    @property
    def label(self) -> str:
        """For messages: the file, or the folder that the parts share."""
        return self.root + os.path.commonpath(self.names)

    def state(self) -> Hashable:
        """It changes when a part does, or a folder that could gain one."""
        if not self.is_local:
            return None
        folders = {folder for name in self.names for folder in folders_above(name)}
        top = [""] if "*" in self.patterns[0].removeprefix(exactly(self.root)).partition("/")[0] else []
        return state_of(self.root + name for name in (*self.names, *sorted(folders), *top))


def state_of(paths: Iterable[str]) -> Hashable:
    found = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 (there may be a great many)
            found.append((status.st_mtime_ns, status.st_size, status.st_ino))
    return tuple(found)


def folders_above(name: str) -> list[str]:
    """
    >>> folders_above("orders/day=1/part-0.parquet")
    ['orders/', 'orders/day=1/']
    """
    return [name[: slash.end()] for slash in re.finditer("/", name)]


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]+://", location, re.I))


def exactly(path: str) -> str:
    """The pattern that matches `path` alone."""
    return path if is_url(path) else glob.escape(path)


def read(path: str) -> pa.NativeFile:
    """The bytes of a local file, uncompressed."""
    compression = {"gz": "gzip", "zst": "zstd"}.get(path.rpartition(".")[2].lower())
    return pa.input_stream(path, compression=compression)


def is_hidden(name: str) -> bool:
    """As Hadoop has it: the name starts with a dot or an underscore. A partition's may."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def is_unfinished(name: str) -> bool:
    return bool(_UNFINISHED.search(name))


def listing(root: str, engine: DuckDBEngine | None) -> list[str]:
    """The files below `root`. A folder that is hidden or closed is not entered, and ends in a slash."""
    if not is_url(root):
        return sorted(_walk(root, "", frozenset()))
    names = (path[len(root) :] for path in matches(f"{root}**", engine))
    return sorted({next((f for f in folders_above(n) if is_hidden(f.split("/")[-2])), n) for n in names})


def matches(pattern: str, engine: DuckDBEngine | None) -> list[str]:
    if not is_url(pattern):
        found = glob.glob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207
        return sorted({path.replace(os.sep, "/") for path in found if os.path.isfile(path)})  # noqa: PTH113
    assert engine is not None
    found = [row[0] for row in engine.run(fill("SELECT file FROM glob($x) ORDER BY 1", x=literal(pattern)))]
    # Some stores list folders too.
    folders = {folder for path in found for folder in folders_above(path)}
    return [path for path in found if f"{path.rstrip('/')}/" not in folders]


def load_extension(engine: DuckDBEngine, url: str) -> None:
    """Nothing is downloaded unasked: the extension is loaded only if the user has installed it."""
    extension = "azure" if url.lower().startswith(("az", "abfs")) else "httpfs"
    try:
        engine.run(f"SET autoinstall_known_extensions = false; LOAD {extension}")
    except EngineError as error:
        raise SourceError(
            f"Reading a URL needs DuckDB's {extension} extension. Install it once with "
            f"python -c \"import duckdb; duckdb.install_extension('{extension}')\", or download the files."
        ) from error


def _walk(root: str, folder: str, visited: frozenset[str]) -> Iterator[str]:
    """`visited` has the folders above, as a link may lead back to one."""
    visited |= {os.path.realpath(root + folder)}
    with os.scandir(root + folder) as entries:
        for entry in list(entries):
            name = folder + entry.name
            if not entry.is_dir():
                yield name if entry.is_file() else f"{name}/"
            elif is_hidden(entry.name) or not os.access(entry, os.R_OK | os.X_OK):
                yield f"{name}/"
            elif not entry.is_symlink() or os.path.realpath(entry) not in visited:
                yield from _walk(root, f"{name}/", visited)
