"""Text files as UTF-8, which is what DuckDB reads."""

import codecs
import io
import shutil
from pathlib import Path
from typing import NamedTuple

from sqlfe.errors import SourceError
from sqlfe.sources.files import filesystem

_CHUNK_BYTES = 1 << 20
# What spreadsheets and databases write. Among more, a few accents would be taken for another alphabet.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class Decoded(NamedTuple):
    """The file at `path` holds the `original`'s text in UTF-8. `first_line` is empty if it is not known."""

    original: str
    path: str
    encoding: str = "utf-8"
    first_line: bytes = b""


def decoded(path: str, copy: str, *, keep_mark: bool = True) -> Decoded:
    """The file itself, or else a `copy` that is made of it. A copy has no byte-order mark."""
    if filesystem.is_url(path):
        return Decoded(path, path)
    with filesystem.read(path) as file:
        start = chunk = file.read(_CHUNK_BYTES)
        while chunk and chunk.isascii() and b"\0" not in chunk:
            chunk = file.read(_CHUNK_BYTES)
    encoding, first_line = _encoding(chunk), start.partition(b"\n")[0]
    if encoding == "utf-8" or (encoding == "utf-8-sig" and keep_mark):
        return Decoded(path, path, first_line=first_line)
    Path(copy).parent.mkdir(parents=True, exist_ok=True)
    try:
        with (
            io.TextIOWrapper(filesystem.read(path), encoding, newline="") as text,
            Path(copy).open("w", encoding="utf-8", newline="") as written,
        ):
            shutil.copyfileobj(text, written)
    except UnicodeError as error:
        raise SourceError(f"{path} is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.") from error
    return Decoded(path, copy, encoding, first_line)


def _encoding(sample: bytes) -> str:
    if not sample:
        return "utf-8"
    import chardet

    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)
    return codecs.lookup(found["encoding"] or "utf-8").name
