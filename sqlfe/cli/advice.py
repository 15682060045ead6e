"""The API's messages advise keywords. On the command line, the advice must name options."""

import re

_OPTIONS = {
    **{name: name for name in ("database", "exclude", "on", "rows", "trust", "upload", "where")},
    "as_of": "as-of",
    "known_at": "known-at",
    "time_columns": "time",
    "relationships": "link",
    "formats": "format",
    "roles": "role",
    "keys": "key",
}
_KEYWORD = re.compile(
    rf"`({'|'.join(_OPTIONS)})`|\b({'|'.join(_OPTIONS)})=[\[{{][^\]}}]*[\]}}]( with infer=True)?"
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
    """
    >>> in_options("Use time_columns={'orders': ...} with infer=True, or leave them out with `where`.")
    'Use --time, or leave them out with --where.'
    """
    for phrase, option in _PHRASES.items():
        message = message.replace(phrase, option)
    return _KEYWORD.sub(lambda found: f"--{_OPTIONS[found[1] or found[2]]}", message)
