"""What commands hand back: a folder of files, text for people, or JSON for scripts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sqlfe.cli.advice import in_options
from sqlfe.errors import OutputError
from sqlfe.output import refuse_existing
from sqlfe.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]
Top = Annotated[int, Option(metavar="N", min=0, help="How many features to print.")]

# In a pipe nothing is wrapped, so that grep finds whole sentences.
_PIPE_WIDTH = 2000


@contextmanager
def staged_folder(folder: Path, names: Iterable[str], *, overwrite: bool) -> Iterator[Path]:
    """A scratch folder to write `names` in. They all move to `folder` if the block ends without an error.

    Whatever would stop that is refused at once, before the work.
    """
    finals = [folder / name for name in names]
    try:
        for final in finals:
            if final.is_dir():
                raise OutputError(f"{final} is a folder. Choose another place for the output.")
            refuse_existing(final, overwrite=overwrite)
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        with TemporaryDirectory(prefix=".sqlfe-", dir=nearest) as drafts:
            yield Path(drafts)
            folder.mkdir(parents=True, exist_ok=True)
            for final in finals:
                Path(drafts, final.name).replace(final)
    except OSError as error:
        raise OutputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def show(lines: "Iterable[RenderableType]") -> None:
    """Fitted to the terminal, apart from plain strings: those hold paths and commands to copy."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    with console.capture() as captured:
        for line in lines:
            console.print(line, soft_wrap=isinstance(line, str))
    print(*map(str.rstrip, in_options(captured.get()).splitlines()), sep="\n")


def show_json(result: Any) -> None:
    import json

    from msgspec import to_builtins

    print(json.dumps(to_builtins(result, enc_hook=str), indent=2))


def announce(sentence: str, as_json: bool, **facts: Any) -> None:
    """Say what was done, or give its `facts` as JSON."""
    if as_json:
        show_json(facts)
    else:
        print(printable(sentence))
