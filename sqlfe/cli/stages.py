"""The options that choose the stages of a search and their settings."""

from dataclasses import dataclass, fields
from importlib import import_module
from typing import Annotated, Any

from typer import Option

import sqlfe
from sqlfe.cli.groups import Repeated, listed, stated
from sqlfe.errors import TaskError

_STAGES = ("aggregates",)
_DEFAULT = _STAGES[:3]


@dataclass(frozen=True)
class Stages:
    """Each setting goes to every chosen stage that has a field of its name."""

    stages: Annotated[
        Repeated, Option(metavar="STAGE,...", help=f"Of {', '.join(_STAGES)}, in order; or none.")
    ] = None
    candidates: Annotated[int | None, Option(metavar="N", help="Formulas that aggregates tries.")] = None
    operators: Annotated[
        Repeated, Option(metavar="NAME,...", help="Use only these, such as Count,Mean,Selection.")
    ] = None
    depth: Annotated[int | None, Option(metavar="N", help="How many aggregates may nest.")] = None

    def chosen(self) -> list[Any] | None:
        """None if no option was given, which leaves the choice to the search."""
        from sqlfe.search.settings import check_choice, chosen_operators

        names = [name.lower() for name in listed(self.stages) or _DEFAULT]
        settings = stated(candidates=self.candidates, operators=listed(self.operators), depth=self.depth)
        if not self.stages and not settings:
            return None
        if names == ["none"]:
            names = []
        for name in names:
            check_choice("stage", name, _STAGES)
        kinds = [getattr(sqlfe, name.capitalize()) for name in names]
        if unused := settings.keys() - {field.name for kind in kinds for field in fields(kind)}:
            raise TaskError(f"--{min(unused)} applies to none of the chosen stages. Change --stages.")
        if "operators" in settings:
            known = [operator for kind in kinds for operator in _operators(kind)]
            settings["operators"] = chosen_operators("such", settings["operators"], known)
        return [_built(kind, settings) for kind in kinds]


def _operators(kind: type) -> tuple[str, ...]:
    return getattr(import_module(kind.__module__), "OPERATORS", ())


def _built(kind: type, settings: dict[str, Any]) -> Any:
    own = {field.name: settings[field.name] for field in fields(kind) if field.name in settings}
    if "operators" in own:
        own["operators"] = [name for name in own["operators"] if name in _operators(kind)]
    return kind(**own)
