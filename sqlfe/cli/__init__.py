"""The command line. Each command is a thin call into the API."""

import gc
import shutil
import sys
import textwrap
import warnings
from collections.abc import Sequence
from functools import partial
from io import StringIO, TextIOWrapper
from typing import Any

from typer import BadParameter

from sqlfe.cli.advice import in_options
from sqlfe.cli.app import app
from sqlfe.cli.interrupts import prompt_interrupts
from sqlfe.errors import SqlfeError
from sqlfe.garbage import seldom_collected
from sqlfe.text import printable, without_passwords

# Typer gives the base of its usage errors no public name.
_UsageError: Any = BadParameter.__base__


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        # SQL that is piped to a file must keep its names and values, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    # Looking for cycles among the libraries' objects, as they load and at exit, is a sixth of a short run.
    with seldom_collected(), prompt_interrupts():
        status = run(sys.argv[1:])
        gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            return app(list(arguments), prog_name="sqlfe", standalone_mode=False) or 0
    except _UsageError as error:
        error.show(usage := StringIO())
        print(without_passwords(usage.getvalue()), end="", file=sys.stderr)
        return 2
    except SqlfeError as error:
        print(_paragraphs(f"Error: {error}"), file=sys.stderr)
        return 1


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(_paragraphs(f"Warning: {message}"), file=sys.stderr)


def _paragraphs(message: str) -> str:
    """Fitted to the terminal. An indented line quotes the user's text, and stays as it is."""
    width = shutil.get_terminal_size().columns if sys.stderr.isatty() else sys.maxsize
    fitted = partial(textwrap.fill, width=width, break_long_words=False, break_on_hyphens=False)
    lines = filter(None, map(printable, message.split("\n")))
    return "\n".join(
        without_passwords(line) if line.startswith("    ") else fitted(in_options(line.strip()))
        for line in lines
    )
