"""The TOML file that describes a source, corrections to its schema, and a whole run."""

import re
import tomllib
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from sqlfe import limits
from sqlfe.errors import FormatError, suggest
from sqlfe.output import PathLike
from sqlfe.schema import Role

VERSION = 1
Key = str | list[str]


class _Section(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class TableSection(_Section, frozen=True):
    """`time` is a column, or false for a table that is always visible. What is left out is inferred."""

    key: Key | None = None
    time: str | bool | None = None
    roles: dict[str, Role] = field(default_factory=dict)
    known_at: dict[str, str] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)


class LinkSection(_Section, frozen=True):
    parent: str
    child: str
    parent_key: Key
    child_key: Key


class LabelsSection(_Section, frozen=True):
    """The arguments of `make_labels`."""

    entity: str
    events: str
    label: str
    horizon: str
    every: str | None = None
    start: str | None = None
    cutoffs: list[str] | None = None
    complete_until: str | None = None
    active_within: str | None = None
    via: Key | None = None
    name: str = "labels"
    target: str = "label"


class DiscoverSection(_Section, frozen=True):
    """The arguments of `discover`. Each stage is a table with its `kind` and its own settings.

    TOML has no None, so `max_features` is "all" for no limit. `start_from` is a saved feature set's path.
    """

    table: str | None = None
    target: str | None = None
    cutoff: str | bool | None = None
    horizon: str | None = None
    entity: Key | None = None
    weight: str | None = None
    start_from: str | None = None
    where: str | None = None
    exclude: list[str] | None = None
    trust: list[str] | None = None
    task: str | None = None
    model: str | None = None
    stages: list[dict[str, Any]] | None = None
    max_features: int | Literal["auto", "all"] | None = None
    holdout: float | None = None
    sample_rows: int | None = None
    time_budget: float | None = None
    seed: int | None = None


class _Scoring(_Section, frozen=True):
    rows: str | None = None
    as_of: str | None = None


class ExportSection(_Scoring, frozen=True):
    """This and the next sections hold the options of the command of their name."""

    dialect: str | None = None
    view: str | None = None
    mapped: dict[str, str] | None = field(default=None, name="map")
    dbt: str | None = None
    refs: dict[str, str] | None = None
    incremental: bool | None = None


class VerifySection(_Scoring, frozen=True):
    on: str | None = None
    dialect: str | None = None
    mapped: dict[str, str] | None = field(default=None, name="map")
    upload: bool | None = None
    where: str | None = None


class EvaluateSection(_Section, frozen=True):
    where: str | None = None
    at_least: float | None = None


class CompareSection(_Section, frozen=True):
    where: str | None = None
    must_win: bool | None = None


class DriftSection(_Scoring, frozen=True):
    where: str | None = None
    max_shift: Annotated[float, Meta(ge=0)] | None = None
    ignore: list[str] | None = None


class Configuration(_Section, frozen=True):
    """A file's contents, with its paths made absolute. `features` maps names to hand-written formulas."""

    version: int = VERSION
    source: str | dict[str, str] | None = None
    earlier: str | dict[str, str] | None = None
    include: list[str] | None = None
    memory_limit: str | None = None
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None
    temp_directory: str | None = None
    relationships: list[LinkSection] | None = None
    shared_keys: list[list[str]] | None = None
    queries: dict[str, str] = field(default_factory=dict)
    tables: dict[str, TableSection] = field(default_factory=dict)
    labels: LabelsSection | None = None
    features: dict[str, str] = field(default_factory=dict)
    discover: DiscoverSection | None = None
    export: ExportSection | None = None
    verify: VerifySection | None = None
    evaluate: EvaluateSection | None = None
    compare: CompareSection | None = None
    drift: DriftSection | None = None

    def discover_arguments(self) -> dict[str, Any]:
        """The keyword arguments for `discover`, as plain data. The labels supply those left out."""
        labels = self.labels
        implied = labels and {
            "table": labels.name,
            "target": labels.target,
            "cutoff": "cutoff",
            "horizon": labels.horizon,
        }
        given = msgspec.to_builtins(self.discover) or {}
        if given.get("max_features") == "all":
            given["max_features"] = None
        return (implied if implied and given.get("table") in (None, implied["table"]) else {}) | given


def is_configuration(source: object) -> bool:
    return isinstance(source, str | Path) and str(source).lower().endswith(".toml")


def read_configuration(path: PathLike) -> Configuration:
    file, text = Path(path).expanduser(), ""
    try:
        limits.check(limits.CONFIGURATION_BYTES, file.stat().st_size, str(file))
        data = tomllib.loads(text := file.read_text(encoding="utf-8-sig"))
        if isinstance(version := data.get("version"), int) and version > VERSION:
            raise FormatError(
                f"{file} is version {version}; this sqlfe reads version {VERSION}. Upgrade sqlfe."
            )
        configuration = msgspec.convert(_plain(data), Configuration)
    except OSError as error:
        raise FormatError(f"Cannot read {file}: {error.strerror}.") from error
    except msgspec.ValidationError as error:
        raise FormatError(f"{file}: {_explain(error)}") from error
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{file} is not valid TOML in UTF-8: {error}{_culprit(text, error)}.") from error
    for name, section in configuration.tables.items():
        if section.time is True:
            raise FormatError(f"{file}: the time of table {name!r} must be a column's name, or false.")
    folder, run, export = file.absolute().parent, configuration.discover, configuration.export
    if run and run.cutoff is True:
        raise FormatError(f"{file}: the cutoff must be a column's name, or false.")
    return replace(
        configuration,
        source=_located(folder, configuration.source),
        earlier=_located(folder, configuration.earlier),
        temp_directory=_located(folder, configuration.temp_directory or None),
        discover=run and replace(run, start_from=_located(folder, run.start_from)),
        export=export and replace(export, dbt=_located(folder, export.dbt)),
    )


def _culprit(text: str, error: Exception) -> str:
    """The character at the place of a mistake, which may be invisible. Its line could hold a password."""
    if not (place := re.search(r"at line (\d+), column (\d+)", str(error))):
        return ""
    letter = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    return letter and f", where it has {letter!r}"


def _plain(value: Any) -> Any:
    """TOML's bare dates as text, so that both ways of writing one are read alike."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a name or value holds a NUL character")
    return value.isoformat() if isinstance(value, date) else value


def _located(folder: Path, place: Any) -> Any:
    """A path, or each path of a table, as seen from `folder`."""
    if isinstance(place, dict):
        return {name: _located(folder, each) for name, each in place.items()}
    return place if place is None or "://" in place or place.startswith("~") else str(folder / place)


def _explain(error: msgspec.ValidationError) -> str:
    text = str(error).replace("`$.", "`").replace("Object", "A section").replace("field", "setting")
    if "unknown setting" in text:
        sections = {
            "tables": TableSection,
            "relationships": LinkSection,
            "labels": LabelsSection,
            "discover": DiscoverSection,
            "export": ExportSection,
            "verify": VerifySection,
            "evaluate": EvaluateSection,
            "compare": CompareSection,
            "drift": DriftSection,
        }
        section = next((kind for name, kind in sections.items() if f"at `{name}" in text), Configuration)
        return f"{text}. {suggest(text.split('`')[1], section.__struct_encode_fields__)}"
    if "max_features" in text:
        return 'max_features must be a number without quotes, "auto" or "all".'
    return f"{text}. Roles are {', '.join(Role)}." if "enum" in text else f"{text}."
