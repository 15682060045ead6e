"""The API's messages advise keywords. On the command line, the advice must name options."""

import re

from sqlfe.report.remedies import OPTIONS, as_options
from sqlfe.text import without_passwords

# Without a value, `cutoff` is the word of formulas.
_NAMES = "|".join(name for name in OPTIONS if name != "cutoff")
_KEYWORD = re.compile(
    rf"`({_NAMES})`|\b(?P<given>({_NAMES})=[\[{{][^\]}}]*[\]}}]|(?:cutoff|weight)=(?:'[^']*'|False))"
    "(, infer=True)?"
)
_PHRASES = {
    "overwrite=True (--overwrite)": "--overwrite",
    "tables=[...]": "--tables",
    "`tables`": "--map",
    "`source`": "SOURCE",
    'task="regression"': "--task regression",
    "Raise memory_limit": "Raise --memory-limit",
    "set sample_rows": "set --sample-rows",
}


def in_options(message: str) -> str:
    """`message` as the command line prints it. A keyword keeps its value if it has a complete one.

    >>> in_options("Use time_columns={'orders': ...}, infer=True, or leave them out with `where`.")
    'Use --time, or leave them out with --where.'
    >>> in_options("Pass cutoff='as of' and trust=['users.plan'], or cutoff=False.")
    "Pass --cutoff 'as of' and --trust users.plan, or --no-cutoff."
    """
    for phrase, option in _PHRASES.items():
        message = message.replace(phrase, option)
    return without_passwords(_KEYWORD.sub(_option, message))


def _option(found: re.Match[str]) -> str:
    name = found[1] or found["given"].partition("=")[0]
    return as_options(found["given"] or "") or OPTIONS[name]
