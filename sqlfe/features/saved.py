"""The saved form of a feature set: versioned JSON that holds names and constants, and no code.

Each distinct subformula stands once in `nodes`, and refers to earlier ones by position.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from sqlfe import limits
from sqlfe.errors import FormatError, LimitError, SqlfeError
from sqlfe.features.records import Feature, Findings, Record
from sqlfe.formula import nodes
from sqlfe.formula.context import Context
from sqlfe.formula.extent import Extents
from sqlfe.formula.nodes import Node
from sqlfe.formula.printing import notation
from sqlfe.output import PathLike

FORMAT = "sqlfe feature set"
# Raise it in any release that saves a new field, node or operator: older ones then ask for an upgrade.
VERSION = 2

_Parts = tuple[Context, tuple[Feature, ...], tuple[Feature, ...], Findings]

_NODE_TYPES: dict[str, type[Node]] = {
    node.__name__: node
    for node in (
        *(nodes.Column, nodes.Constant, nodes.Cutoff, nodes.RootValue, nodes.Recency),
        *(nodes.Call, nodes.Aggregate, nodes.Choice, nodes.Learned, nodes.Weights),
    )
}


class _Header(msgspec.Struct):
    format: str
    version: int


class _Document(Record, frozen=True):
    format: str
    version: int
    features: tuple[dict[str, Any], ...]
    native: tuple[dict[str, Any], ...]
    findings: Findings
    context: Context
    nodes: tuple[dict[str, Any], ...]


def encode(
    context: Context, features: Sequence[Feature], native: Sequence[Feature], findings: Findings
) -> str:
    positions: dict[Node, int] = {}
    listed: list[dict[str, Any]] = []

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        if not isinstance(value, Node):
            return msgspec.to_builtins(value, enc_hook=_from_numpy)
        if value not in positions:
            listed.append({"node": type(value).__name__, **fields(value)})
            positions[value] = len(listed) - 1
        return positions[value]

    def fields(value: msgspec.Struct) -> dict[str, Any]:
        stated = ((field, getattr(value, field.name)) for field in msgspec.structs.fields(value))
        return {field.name: plain(item) for field, item in stated if item != field.default}

    def described(group: Sequence[Feature]) -> tuple[dict[str, Any], ...]:
        return tuple({"name": f.name, "reads_as": notation(f.formula), **fields(f)} for f in group)

    document = _Document(
        FORMAT, VERSION, described(features), described(native), findings, context, tuple(listed)
    )
    text = msgspec.json.format(msgspec.json.encode(document, enc_hook=_from_numpy), indent=1).decode()
    # Better to fail now than to leave a file that will not open.
    _parsed(text, "The feature set to be saved")
    return text + "\n"


def decode(path: PathLike) -> _Parts:
    try:
        limits.check(limits.SAVED_BYTES, Path(path).expanduser().stat().st_size, str(path))
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise FormatError(f"{path} is not a saved feature set: {error}") from error
    return _parsed(text, str(path))


def _parsed(text: str, subject: str) -> _Parts:
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format != FORMAT or header.version < 1:
            raise FormatError(f"{subject} is not a saved feature set.")
        if header.version > VERSION:
            raise FormatError(
                f"{subject} has format version {header.version}, from a newer sqlfe. Upgrade sqlfe."
            )
        document = msgspec.json.decode(text, type=_Document)
        formulas = _formulas(document.nodes)
        features, native = (
            tuple(_built(Feature, entry, formulas, ignoring="reads_as") for entry in group)
            for group in (document.features, document.native)
        )
    except (FormatError, LimitError):
        raise
    except (ValueError, RecursionError, msgspec.MsgspecError, SqlfeError) as error:
        raise FormatError(f"{subject} is damaged, or is not a saved feature set: {error}") from error
    return document.context, features, native, document.findings


def _from_numpy(scalar: Any) -> Any:
    return scalar.item()


def _formulas(entries: Sequence[Mapping[str, Any]]) -> list[Node]:
    formulas: list[Node] = []
    extents = Extents("A saved formula")
    distinct: dict[Node, Node] = {}
    for entry in entries:
        if (name := str(entry.get("node"))) not in _NODE_TYPES:
            raise ValueError(f"unknown kind of node {name!r}")
        node = _built(_NODE_TYPES[name], entry, formulas, ignoring="node")
        # Equal nodes become one object, so that comparing them never walks a shared operand twice.
        node = distinct.setdefault(node, node)
        extents.check(node)
        formulas.append(node)
    return formulas


def _built(kind: type[Any], entry: Mapping[str, Any], formulas: Sequence[Node], ignoring: str) -> Any:
    def earlier(position: Any, wanted: type[Node]) -> Node:
        if type(position) is not int or not 0 <= position < len(formulas):
            raise ValueError(f"{position!r} does not refer to an earlier node")
        if not isinstance(formulas[position], wanted):
            raise ValueError(f"node {position} is not a {wanted.__name__}")
        return formulas[position]

    stated: dict[str, Any] = {}
    for field in msgspec.structs.fields(kind):
        if field.name not in entry:
            if field.required:
                raise ValueError(f"a {kind.__name__} has no {field.name!r}")
        elif field.type in (Node, nodes.Column):
            stated[field.name] = earlier(entry[field.name], field.type)
        elif field.type == tuple[Node, ...]:
            stated[field.name] = tuple(
                earlier(item, Node) for item in msgspec.convert(entry[field.name], list)
            )
        else:
            stated[field.name] = msgspec.convert(entry[field.name], field.type)
    if unknown := entry.keys() - stated.keys() - {ignoring}:
        raise ValueError(f"a {kind.__name__} has no field {min(unknown)!r}")
    return kind(**stated)
