"""Summaries as terminal text. Every name passes through `plain`, so Rich never takes one for markup."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from sqlfe.features.records import Holdout
from sqlfe.remarks import Remark
from sqlfe.report.overview import Overview, TableFacts
from sqlfe.report.remedies import LET_IN, as_options
from sqlfe.report.summary import Ranked, Summary
from sqlfe.report.verdict import METRICS
from sqlfe.text import counted, printable

_MAX_REMARKS = 8
_MAX_NAMES = 24
# A tree's description can fill a screen.
_MAX_WORDING = 240
_TONES = {"good": "green", "doubt": "yellow", "plain": ""}


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def findings(summary: Summary, top: int) -> Iterator[RenderableType]:
    """The `top` features, what was left out, the held-out score and the verdict."""
    found = summary.findings
    if found.model:
        rows, subject = summary.variables, summary.verdict.headline
    else:
        rows, subject = summary.features or summary.native, counted(len(summary.features), "feature")
    tried = f", of {counted(found.candidates, 'formula')} tried on {counted(found.rows, 'row')}"
    yield Text.assemble(plain(f"{subject} for {summary.subject}", "bold"), tried if found.candidates else "")
    if not summary.features and not found.model:
        yield from _verdict(summary)
    if rows[:top]:
        yield ""
        if rows is summary.native:
            yield Text("The table's own columns:")
        yield _ranking(rows[:top], summary)
    yield ""
    yield from remarks("Left out", "bold red", summary.left_out)
    if summary.left_out:
        yield LET_IN
    yield from remarks("Suspected leak", "bold red", summary.suspects)
    yield from remarks("Caution", "yellow", summary.cautions)
    yield from remarks("Skipped", "dim", summary.skipped)
    for note in summary.notes:
        yield Text.assemble(("Note: ", "cyan"), plain(note))
    if summary.features or found.model:
        if found.holdout:
            yield _score(found.holdout)
        yield from _verdict(summary)


def _verdict(summary: Summary) -> Iterator[Text]:
    for point in summary.verdict.points:
        if (point.topic, point.tone) != ("gain", "good"):  # The line of scores has said so.
            yield plain(point.text, _TONES[point.tone])
    if (keep := summary.verdict.keep) is not None:
        option = f" (--best {keep})" if 0 < keep < len(summary.features) else ""
        yield plain(f"{summary.verdict.headline}{option}.", "bold")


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
) -> Iterator[Text | str]:
    for item in items[:most]:
        yield Text.assemble((f"{heading}: ", style), plain(item.subject, "bold"), plain(f": {item.reason}"))
        if item.remedy:
            yield f"  {item.lead}: {printable(as_options(item.remedy) or item.remedy)}"
    if most and len(items) > most:
        yield Text(f"{heading}: {len(items) - most:,} more, listed by --json and in the report.", style)


def _ranking(features: Iterable[Ranked], summary: Summary) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    is_measured = bool(summary.findings.rows)
    for heading in ("#", *["Importance" if summary.findings.model else "Strength"] * is_measured):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Name and meaning", overflow="fold")
    for rank, feature in enumerate(features, 1):
        name, meaning = plain(feature.name, "cyan"), plain(feature.headline)
        if summary.cutoff and feature.basis == "assumed":
            name.append(" (assumed)", "yellow")
        meaning.truncate(_MAX_WORDING, overflow="ellipsis")
        measure = f"{feature.level if feature.importance is None else feature.importance:.1%}"
        table.add_row(Text(str(rank), "dim"), *[measure] * is_measured, Text("\n").join([name, meaning]))
    return table


def _score(holdout: Holdout) -> Text:
    rows = f"the latest {holdout.rows:,}" if holdout.split == "time" else f"{holdout.rows:,}"
    better = holdout.with_features > holdout.without_features
    return Text.assemble(
        plain(f"Held-out {METRICS.get(holdout.metric, holdout.metric)} on {rows} rows: "),
        (f"{holdout.without_features:.3f}", "bold"),
        " without the features, ",
        (f"{holdout.with_features:.3f}", "bold green" if better else "bold yellow"),
        " with them",
        " (95% interval {:.3f} to {:.3f}).".format(*holdout.interval) if holdout.interval else ".",
    )
