"""The commands that watch over saved features. A failed check gives exit status 1."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from sqlfe.cli.options.curation import Saved, load_saved
from sqlfe.cli.options.groups import Repeated, listed
from sqlfe.cli.options.rows import AsOf, Rows, Where
from sqlfe.cli.options.source import Connection, Source
from sqlfe.cli.results import AsJson, Overwrite, announce, show_json
from sqlfe.output import refuse_existing
from sqlfe.text import counted, printable

if TYPE_CHECKING:
    from sqlfe.features.records import Holdout

# By convention, a population stability index above this is a large shift.
_LARGE_SHIFT = 0.25


def evaluate(
    saved: Saved,
    source: Source,
    *,
    where: Where = None,
    at_least: Annotated[
        float | None,
        Option(metavar="SCORE", help="Fail below this. Default: if clearly below the saved score."),
    ] = None,
    connection: Connection,
    as_json: AsJson = False,
) -> None:
    """Score saved features on labelled rows, and fail if the score has fallen."""
    from msgspec import to_builtins

    features = load_saved(saved)
    with connection.opened(source, "Scoring") as wh:
        now = features.evaluate(wh, where=where)
    then = features.findings.holdout
    then = then if then and then.metric == now.metric else None
    lines = [f"Now: {_scored(now)}", *([f"When saved: {_scored(then)}"] if then else [])]
    if then is None and at_least is None:
        lines.append("No score was saved with these features, so only --at-least can fail them.")
    if at_least is not None:
        failure = now.with_features < at_least and f"The score is below {at_least:g}."
    else:
        failure = (
            bool(then and _range(now)[1] < _range(then)[0]) and "The score has fallen by more than chance."
        )
    _conclude(lines, failure or None, as_json, **to_builtins(now), saved=then)


def compare(
    saved: Saved,
    other: Annotated[Path, Argument(metavar="OTHER", help="The saved features to compare them with.")],
    source: Source,
    *,
    where: Where = None,
    must_win: Annotated[bool, Option("--must-win", help="Fail unless FEATURES are clearly better.")] = False,
    connection: Connection,
    as_json: AsJson = False,
) -> None:
    """Score two feature sets on the same rows, and fail if the first is clearly worse."""
    from msgspec import to_builtins

    ours, theirs = load_saved(saved), load_saved(other)
    with connection.opened(source, "Scoring") as wh:
        result = ours.compare(theirs, wh, where=where)
    failure = None
    if result.is_worse or (must_win and not result.is_better):
        failure = f"{saved} is {'worse' if result.is_worse else 'not clearly better'} than {other}."
    _conclude(str(result).split("\n"), failure, as_json, **to_builtins(result))


def drift(
    saved: Saved,
    source: Source,
    *,
    where: Where = None,
    rows: Rows = None,
    as_of: AsOf = None,
    max_shift: Annotated[float, Option(metavar="INDEX", min=0, help="Fail above this shift.")] = _LARGE_SHIFT,
    ignore: Annotated[Repeated, Option(metavar="NAME,...", help="Never fail for these features.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write the report, with the shifts.")] = None,
    connection: Connection,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Compare the features' values with those in training, and fail if some have shifted."""
    features = load_saved(saved)
    ignored = features.keep(listed(ignore) or ()).names
    if report:
        refuse_existing(report, overwrite=overwrite)
    with connection.opened(source, "Computing features") as wh:
        table = features.drift(wh, where=where, rows=rows, as_of=as_of)
        if report:
            features.report(report, wh, drift=table, overwrite=overwrite)
    found = table.sort_by([("shift", "descending")]).to_pylist()
    shifted = [row["name"] for row in found if row["shift"] > max_shift and row["name"] not in ignored]
    lines = [
        " shift  NULL then  NULL now  feature",
        *(
            "{shift:6.3f}  {null_share_then:9.1%}  {null_share_now:8.1%}  {name}".format(**row)
            + " (growth aside)" * row["grows"]
            for row in found
        ),
    ]
    failure = f"{counted(len(shifted), 'feature')} shifted by more than {max_shift:g}: {', '.join(shifted)}."
    _conclude(lines, failure if shifted else None, as_json, shifted=shifted, features=found)


def baseline(
    saved: Saved,
    source: Source,
    *,
    out: Annotated[
        Path, Option(metavar="FILE", help="Write the features, with their baseline, to this JSON.")
    ],
    where: Where = None,
    connection: Connection,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Record how the features' values are spread now, for `drift` to compare with."""
    features = load_saved(saved)
    refuse_existing(out, overwrite=overwrite)
    with connection.opened(source, "Computing features") as wh:
        features.with_baseline(wh, where=where).save(out, overwrite=overwrite)
    announce(
        f"Wrote {counted(len(features), 'feature')} to {out}.", as_json, features=features.names, path=out
    )


def _range(scores: "Holdout") -> tuple[float, float]:
    return scores.interval or (scores.with_features, scores.with_features)


def _scored(scores: "Holdout") -> str:
    interval = " (95%: {:.3f} to {:.3f})".format(*scores.interval) if scores.interval else ""
    return (
        f"{scores.metric} {scores.with_features:.3f}{interval} on {counted(scores.rows, 'row')}, "
        f"and {scores.without_features:.3f} without the features."
    )


def _conclude(lines: list[str], failure: str | None, as_json: bool, **facts: Any) -> None:
    if as_json:
        show_json({"ok": failure is None, **facts})
    else:
        print(*map(printable, [*lines, f"Failed: {failure}" if failure else "Passed."]), sep="\n")
    raise Exit(1 if failure else 0)
