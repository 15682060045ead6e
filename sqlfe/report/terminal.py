"""Summaries as terminal text. Every name passes through `plain`, so Rich never takes one for markup."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from sqlfe.features.records import Holdout, Remark
from sqlfe.report.overview import Overview, TableFacts
from sqlfe.report.summary import METRICS, Ranked, Summary
from sqlfe.text import counted, printable

_MAX_REMARKS = 8
_MAX_NAMES = 24
# A tree's description can fill a screen.
_MAX_WORDING = 240


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def findings(summary: Summary, top: int) -> Iterator[RenderableType]:
    """The `top` features, the held-out score, and whatever the user should check."""
    found = summary.findings
    if found.model:
        rows, subject = summary.variables, f"A predictor with {counted(len(summary.variables), 'variable')}"
    else:
        rows, subject = summary.features or summary.native, counted(len(summary.features), "feature")
    yield Text.assemble(
        plain(f"{subject} for {summary.table}.{summary.target}", "bold"),
        f", of {counted(found.candidates, 'formula')} tried on {counted(found.rows, 'row')}",
    )
    if rows[:top]:
        yield ""
        if rows is summary.native:
            yield Text("The table's own columns:")
        yield _ranking(rows[:top], "Importance" if found.model else "Level")
    if found.holdout:
        yield ""
        yield _score(found.holdout)
    yield from remarks("Suspected leak", "bold red", found.suspected)
    yield from remarks("Caution", "yellow", summary.cautions)
    yield from remarks("Skipped", "dim", summary.skipped)
    for note in found.notes:
        yield Text.assemble(("Note: ", "cyan"), plain(note))


def warehouse(found: Overview, columns: bool) -> Iterator[RenderableType]:
    """Each table and link with its evidence. `columns` gives a line to each column, not to each role."""
    for table in found.tables:
        yield Text.assemble(plain(table.name, "bold cyan"), (f"  {counted(table.rows, 'row')}", "dim"))
        yield Padding(_facts(table, columns), (0, 0, 1, 2), expand=False)
    yield Text(counted(len(found.relationships), "link"), "bold cyan")
    for link in found.relationships:
        yield Padding(Text("\n").join([plain(link), plain(link.evidence, "dim")]), (0, 0, 0, 2), expand=False)
    if found.reading or found.cautions or found.skipped:
        yield ""
    yield from remarks("Read", "cyan", found.reading, most=None)
    yield from remarks("Skipped", "dim", found.skipped, most=None)
    yield from remarks("Caution", "yellow", found.cautions, most=None)


def _facts(table: TableFacts, columns: bool) -> Table:
    lines = [
        ("key", ", ".join(table.key) or "none", table.key_evidence),
        ("dated by", table.time or "nothing", table.time_evidence),
    ]
    if columns:
        lines += [(c.role, f"{c.name} ({c.type})", c.evidence) for c in table.columns]
    else:
        for role in dict.fromkeys(column.role for column in table.columns):
            names = [column.name for column in table.columns if column.role == role]
            more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
            lines.append((role, ", ".join(names[:_MAX_NAMES]) + more, ""))
    lines += [("known late", f"{c.name}, at {c.known_at}", "") for c in table.columns if c.known_at]
    facts = Table.grid(Column(width=12), Column(overflow="fold"))
    for label, value, evidence in lines:
        facts.add_row(
            label, Text.assemble(plain(value, "bold" if evidence else ""), "  ", plain(evidence, "dim"))
        )
    return facts


def remarks(
    heading: str, style: str, items: Sequence[Remark], most: int | None = _MAX_REMARKS
) -> Iterator[Text]:
    for item in items[:most]:
        yield Text.assemble((f"{heading}: ", style), plain(item.subject, "bold"), plain(f": {item.reason}"))
    if most and len(items) > most:
        yield Text(f"{heading}: {len(items) - most:,} more, listed by --json and in the report.", style)


def _ranking(features: Iterable[Ranked], measure: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in ("#", measure):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Name and meaning", overflow="fold")
    for rank, feature in enumerate(features, 1):
        meaning = plain(feature.description)
        meaning.truncate(_MAX_WORDING, overflow="ellipsis")
        words = Text("\n").join([plain(feature.name, "cyan"), meaning])
        table.add_row(Text(str(rank), "dim"), f"{getattr(feature, measure.lower()):.3f}", words)
    return table


def _score(holdout: Holdout) -> Text:
    rows = f"the latest {holdout.rows:,}" if holdout.split == "time" else f"{holdout.rows:,}"
    better = holdout.with_features > holdout.without_features
    return Text.assemble(
        plain(f"Held-out {METRICS.get(holdout.metric, holdout.metric)} on {rows} rows: "),
        (f"{holdout.without_features:.3f}", "bold"),
        " without the features, ",
        (f"{holdout.with_features:.3f}", "bold green" if better else "bold yellow"),
        " with them.",
    )
