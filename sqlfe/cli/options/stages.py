"""The options that choose the stages of a search and their settings."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from importlib import import_module
from typing import Annotated, Any

from typer import Option

import sqlfe
from sqlfe.cli.options.groups import Repeated, listed, pairs, stated
from sqlfe.errors import TaskError

_KINDS = ("aggregates", "guided", "interactions", "trees")

Settings = dict[str, Any]
Count = int | None


@dataclass(frozen=True)
class Stages:
    """A setting goes to each chosen stage that has a field of its name."""

    stages: Annotated[Repeated, Option(metavar="STAGE,...", help=f"Any of {', '.join(_KINDS)}; or none.")] = (
        None
    )
    candidates: Annotated[Count, Option(metavar="N", help="How many formulas aggregates tries.")] = None
    operators: Annotated[
        Repeated, Option(metavar="NAME,...", help="Use only these, such as Count,Mean,Selection.")
    ] = None
    windows: Annotated[Repeated, Option(metavar="DURATION,...", help="Time windows, such as 7d,90d.")] = None
    depth: Annotated[Count, Option(metavar="N", help="How many aggregates may nest.")] = None
    order: Annotated[Count, Option(metavar="N", help="How many columns an interaction may combine.")] = None
    others: Annotated[
        Repeated,
        Option("--set", metavar="STAGE.NAME=VALUE", help="Any other setting, such as trees.count=20."),
    ] = None

    def chosen(
        self, configured: list[Settings] | None
    ) -> list[Any] | Callable[[list[Any]], list[Any]] | None:
        """The `stages` of `discover`: those `configured`, or else its own, as these options change them."""
        shared = stated(
            candidates=self.candidates,
            operators=listed(self.operators),
            windows=listed(self.windows),
            depth=self.depth,
            order=self.order,
        )
        own = _by_stage(pairs("--set", self.others) or {})
        if names := listed(self.stages):
            earlier = {str(stage.get("kind")).lower(): stage for stage in configured or ()}
            configured = [earlier.get(name.lower(), {"kind": name}) for name in names if names != ["none"]]
        elif configured is None:
            return partial(_defaults_adjusted, shared, own) if shared or own else None
        return _adjusted(shared, own, configured)


def _defaults_adjusted(shared: Settings, own: dict[str, Settings], defaults: list[Any]) -> list[Any]:
    """A stage that only `--set` names runs after the others."""
    usual = {type(stage).__name__.lower(): vars(stage) for stage in defaults}
    return _adjusted(shared, own, [{"kind": name, **usual.get(name, {})} for name in usual | own])


def _adjusted(shared: Settings, own: dict[str, Settings], stages: list[Settings]) -> list[Any]:
    kinds = [_kind(stage.get("kind")) for stage in stages]
    _require_use(kinds, shared, own)
    return [
        _built(kind, {**stage, **_part_for(kind, shared), **own.get(kind.__name__.lower(), {})})
        for kind, stage in zip(kinds, stages, strict=True)
    ]


def _by_stage(assignments: dict[str, str]) -> dict[str, Settings]:
    """A value is read as JSON, or else as text.

    >>> _by_stage({"trees.count": "20", "interactions.mode": "expand"})
    {'trees': {'count': 20}, 'interactions': {'mode': 'expand'}}
    """
    import json

    settings: dict[str, Settings] = {}
    for path, text in assignments.items():
        stage, _, name = path.lower().partition(".")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        settings.setdefault(stage, {})[name] = value
    return settings


def _kind(name: object) -> Any:
    from sqlfe.search.task.settings import check_choice

    check_choice("stage", str(name).lower(), _KINDS)
    return getattr(sqlfe, str(name).capitalize())


def _require_use(kinds: list[Any], shared: Settings, own: dict[str, Settings]) -> None:
    from sqlfe.search.task.settings import chosen_operators

    unused = [f"--{name}" for name in shared if not any(name in _names(kind) for kind in kinds)]
    unused += [f"--set {name}" for name in own if _kind(name) not in kinds]
    if unused:
        raise TaskError(f"{unused[0]} applies to none of the chosen stages. Change --stages.")
    chosen_operators("such", shared.get("operators"), [name for kind in kinds for name in _operators(kind)])


def _part_for(kind: Any, shared: Settings) -> Settings:
    part = {name: value for name, value in shared.items() if name in _names(kind)}
    if "operators" in part:
        wanted = {name.lower() for name in part["operators"]}
        part["operators"] = [name for name in _operators(kind) if name.lower() in wanted]
    return part


def _built(kind: Any, settings: Settings) -> Any:
    from sqlfe.search.task.settings import check_choice

    settings = {name: value for name, value in settings.items() if name != "kind"}
    for name in settings:
        check_choice(f"{kind.__name__} setting", name, _names(kind))
    try:
        return kind(**settings)
    except TypeError as error:
        raise TaskError(f"A setting of {kind.__name__} has the wrong type, among {settings}.") from error


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def _operators(kind: Any) -> tuple[str, ...]:
    return getattr(import_module(kind.__module__), "OPERATORS", ())
