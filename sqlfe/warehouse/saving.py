"""A warehouse's schema as a configuration file, with the evidence in comments."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from sqlfe.config import VERSION, Configuration
from sqlfe.schema import Schema, SharedKey, Table
from sqlfe.sources.notes import Note

_HEADER = (
    "# What sqlfe found. Correct it, then pass this file in place of the source.\n"
    "# A key, time or role that you remove is inferred again."
)


def as_toml(
    recipe: Configuration,
    schema: Schema,
    shared_keys: Sequence[SharedKey],
    notes: Sequence[Note],
    undecided: set[str],
    undated: set[str],
    folder: Path | None,
) -> str:
    """`undecided` and `undated` tables get no time, so that a guess never turns into a declaration."""
    made = recipe.labels.name if recipe.labels else None
    said: dict[tuple, list[str]] = {}
    for note in notes:
        said.setdefault((note.topic, note.table, note.columns, note.parent), []).append(note.text)
    links = [link for link in schema.relationships if made not in (link.child, link.parent)]
    head = {
        name: value
        for name, value in msgspec.to_builtins(recipe).items()
        if name not in ("tables", "relationships", "shared_keys")
    }
    if shared_keys:
        head["shared_keys"] = [[".".join(place) for place in key if place[0] != made] for key in shared_keys]
    for name, places in (("source", recipe.source), ("earlier", recipe.earlier)):
        if isinstance(places, dict):
            head[name] = {table: _relative(place, folder) for table, place in places.items()}
        elif places:
            head[name] = _relative(places, folder)
    lines = [_HEADER, tomli_w.dumps({"version": VERSION, **head, **({} if links else {"relationships": []})})]
    for link in links:
        place = (link.child, tuple(link.child_key), link.parent)
        lines += map(_comment, said.get(("link", *place), []) + said.get(("strays", *place), []))
        lines += [
            "[[relationships]]",
            *(_setting(name, value) for name, value in msgspec.to_builtins(link).items()),
            "",
        ]
    for table in schema.tables:
        if table.name != made:
            remarks = [
                note
                for note in notes
                if note.table == table.name and note.topic in ("caution", "source", "undated")
            ]
            lines += (_comment(f"{', '.join(note.columns) or table.name}: {note.text}") for note in remarks)
            lines += _table(table, recipe, said, table.name in undecided, table.name in undated)
    return "\n".join(lines)


def _table(
    table: Table, recipe: Configuration, said: dict[tuple, list[str]], is_undecided: bool, is_undated: bool
) -> Iterator[str]:
    def evidence(topic: str, *columns: str) -> str:
        return "  " + _comment(" ".join(said.get((topic, table.name, columns, None), [])))

    title = f"tables.{_key(table.name)}"
    yield f"[{title}]"
    if table.key:
        yield _setting("key", list(table.key)) + evidence("key", *table.key)
    time = _setting("time", table.time or False) + evidence("time", *filter(None, [table.time]))
    yield _comment(time) if is_undecided or is_undated else time
    yield f"\n[{title}.roles]"
    for field in table.fields:
        role = _setting(field.name, field.role.value) + evidence("role", field.name)
        # A declared role would also silence the doubt that the column is a time.
        yield _comment(role) if is_undecided else role
    section = recipe.tables.get(table.name)
    late = {field.name: field.known_at for field in table.fields if field.known_at}
    for name, settings in (("known_at", late), ("formats", section.formats if section else {})):
        if settings:
            yield f"\n[{title}.{name}]"
            yield from (_setting(column, value) for column, value in settings.items())
    yield ""


def _relative(place: str, folder: Path | None) -> str:
    """Relative where the data lies near the file, so that both can move together."""
    if folder is None or "://" in place or not Path(place).is_relative_to(folder.parent):
        return place
    return Path(os.path.relpath(place, folder)).as_posix()


def _key(name: str) -> str:
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")


def _setting(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"{_key(name)} = [{', '.join(_setting('x', item).removeprefix('x = ') for item in value)}]"
    return tomli_w.dumps({name: value}).rstrip("\n")


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
