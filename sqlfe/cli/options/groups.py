"""Options that several commands share, declared once as the fields of a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

from typer import BadParameter

Text = str | None
Repeated = list[str] | None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as Typer needs it: each parameter that is a dataclass is spread into its fields."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in parameters if is_dataclass(p.annotation)}
    spread = [
        member.replace(kind=member.KEYWORD_ONLY)
        for p in parameters
        for member in (inspect.signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]

    @wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    gathered.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in spread}
    return gathered


def stated(**options: Any) -> dict[str, Any]:
    """The options that the user gave, so that defaults stay the API's own."""
    return {name: value for name, value in options.items() if value is not None}


def listed(values: list[str] | None) -> list[str] | None:
    """The items of an option that may be repeated, or hold several separated by commas.

    >>> listed(["7d, 30d", "90d"])
    ['7d', '30d', '90d']
    """
    return [item.strip() for value in values for item in value.split(",")] if values else None


def pairs(option: str, values: list[str] | None) -> dict[str, str] | None:
    """The values of a repeated option that are written NAME=VALUE.

    >>> pairs("--map", ["orders=prod.orders"])
    {'orders': 'prod.orders'}
    """
    for value in values or ():
        if "=" not in value:
            raise BadParameter(f"write {value!r} as NAME=VALUE", param_hint=option)
    return dict(value.split("=", 1) for value in values) if values else None
