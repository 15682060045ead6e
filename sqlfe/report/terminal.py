"""A summary as terminal text. Everything passes through `plain`, so Rich never sees a name as markup."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from sqlfe.features.records import Holdout, Remark
from sqlfe.report.summary import METRICS, Ranked, Summary
from sqlfe.report.text import counted, printable

_MAX_REMARKS = 8


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def grid(*headers: str, right: Sequence[str] = ()) -> Table:
    """An empty table that folds long cells rather than cutting them."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        numeric = header in right
        table.add_column(header, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    return table


def findings(summary: Summary, top: int) -> Iterator[RenderableType]:
    """The `top` features, the held-out score, and whatever the user should check."""
    found = summary.findings
    yield Text.assemble(
        plain(f"{counted(len(summary.features), 'feature')} for {summary.table}.{summary.target}", "bold"),
        f", of {counted(found.candidates, 'formula')} tried on {counted(found.rows, 'row')}",
    )
    if shown := (summary.features or summary.native)[:top]:
        yield ""
        yield _ranking(shown, "Feature" if summary.features else "Column")
    if found.holdout:
        yield ""
        yield _score(found.holdout)
    yield from remarks("Suspected leak", "bold red", found.suspected)
    yield from remarks("Caution", "yellow", summary.cautions)
    yield from remarks("Skipped", "dim", summary.skipped)
    for note in found.notes:
        yield Text.assemble(("Note: ", "cyan"), plain(note))


def remarks(heading: str, style: str, items: Sequence[Remark]) -> Iterator[Text]:
    for item in items[:_MAX_REMARKS]:
        yield Text.assemble((f"{heading}: ", style), plain(item.subject, "bold"), plain(f": {item.reason}"))
    if len(items) > _MAX_REMARKS:
        yield Text(
            f"{heading}: {len(items) - _MAX_REMARKS:,} more, listed by --json and in the report.", style
        )


def _ranking(features: Iterable[Ranked], heading: str) -> Table:
    table = grid("#", "Level", heading, right=("#", "Level"))
    for rank, feature in enumerate(features, 1):
        words = Text("\n").join([plain(feature.name, "cyan"), plain(feature.description)])
        table.add_row(Text(str(rank), "dim"), f"{feature.level:.3f}", words)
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
