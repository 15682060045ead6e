"""Text files as UTF-8. DuckDB's own decoding refuses the € of Windows-1252, and finds no rows in UTF-16BE."""

import io
import re
from pathlib import Path
from typing import NamedTuple

from sqlfe.errors import SourceError
from sqlfe.sources.files import filesystem

_CHUNK_BYTES = 1 << 20
# What spreadsheets and databases write. Among more, a few accents would be taken for another alphabet.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BEYOND_LATIN_1 = re.compile(r"[^\x00-\xff]")


class Decoded(NamedTuple):
    """The file at `path` holds the `original`'s text in UTF-8. `first_line` is empty if it is not known."""

    original: str
    path: str
    encoding: str = "utf-8"
    first_line: bytes = b""
    needs_cp1252: bool = False


def decoded(path: str, copy: str, *, keep_mark: bool = True) -> Decoded:
    """The file itself, or else a `copy` that is made of it. A copy has no byte-order mark."""
    import chardet

    if filesystem.is_url(path):
        return Decoded(path, path)
    with filesystem.read(path) as file:
        start = chunk = file.read(_CHUNK_BYTES)
        while chunk and chunk.isascii() and b"\0" not in chunk:
            chunk = file.read(_CHUNK_BYTES)
    found = chardet.detect(chunk, max_bytes=_CHUNK_BYTES, include_encodings=_ENCODINGS, compat_names=False)
    encoding, first_line = found["encoding"] or "utf-8", start.partition(b"\n")[0]
    if encoding == "utf-8" or (encoding == "utf-8-sig" and keep_mark):
        return Decoded(path, path, first_line=first_line)
    Path(copy).parent.mkdir(parents=True, exist_ok=True)
    needs_cp1252 = False
    try:
        with (
            io.TextIOWrapper(filesystem.read(path), encoding, newline="") as text,
            Path(copy).open("w", encoding="utf-8", newline="") as written,
        ):
            while block := text.read(_CHUNK_BYTES):
                written.write(block)
                needs_cp1252 |= encoding == "cp1252" and bool(_BEYOND_LATIN_1.search(block))
    except UnicodeError as error:
        raise SourceError(f"{path} is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.") from error
    return Decoded(path, copy, encoding, first_line, needs_cp1252)
