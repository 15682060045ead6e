"""A TOML file's section for a command, which stands in for the options that were not given."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

_COMMANDS = ("export", "verify", "evaluate", "compare", "drift")
# Options that ask for another job, to which these settings do not apply.
_SET_ASIDE = {
    "out": ("dbt", "refs", "incremental"),
    "schema_only": ("on", "dialect", "mapped", "upload", "where"),
}


def with_section(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with its defaults from the section of its name in its source's TOML file."""
    parameters = inspect.signature(command).parameters

    @wraps(command)
    def configured(**given: Any) -> None:
        section = getattr(given["connection"].configuration(given["source"]), command.__name__)
        aside = {name for option, names in _SET_ASIDE.items() if given.get(option) for name in names}
        for name in section.__struct_fields__ if section else ():
            value = getattr(section, name)
            if value is not None and name not in aside and given[name] == parameters[name].default:
                given[name] = [*map("=".join, value.items())] if isinstance(value, dict) else value
        command(**given)

    return configured if command.__name__ in _COMMANDS else command
