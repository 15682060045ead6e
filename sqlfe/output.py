"""Writing files so that nothing is half written or overwritten unasked."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlfe.errors import OutputError

PathLike = str | os.PathLike[str]


def refuse_existing(path: PathLike, *, overwrite: bool) -> None:
    if not overwrite and Path(path).exists():
        raise OutputError(
            f"{path} already exists. Choose another name, or pass overwrite=True (--overwrite)."
        )


@contextmanager
def staged(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """A scratch path to write to. It becomes `path` only if the block ends without an error."""
    final = Path(path)
    refuse_existing(final, overwrite=overwrite)
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".sqlfe-", dir=final.parent) as folder:
            draft = Path(folder) / final.name
            yield draft
            draft.replace(final)
    except OSError as error:
        raise OutputError(f"Cannot write {final}: {error.strerror or error}.") from error


def write_text(path: PathLike, text: str, *, overwrite: bool) -> None:
    with staged(path, overwrite=overwrite) as draft:
        draft.write_text(text, encoding="utf-8")


def write_files(texts: Mapping[Path, str], *, overwrite: bool) -> None:
    """No file takes its place until all are written."""
    for path in texts:
        refuse_existing(path, overwrite=overwrite)
    with ExitStack() as drafts:
        for path, text in texts.items():
            drafts.enter_context(staged(path, overwrite=overwrite)).write_text(text, encoding="utf-8")


def is_same_file(first: PathLike, second: PathLike) -> bool:
    return Path(first).expanduser().resolve() == Path(second).expanduser().resolve()
