"""A summary as one HTML page that needs no network. The templates escape every name and value."""

import shlex
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import Any

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from sqlfe.compiler.render import render
from sqlfe.errors import SchemaError
from sqlfe.features.contents import Contents
from sqlfe.features.exporting import Export
from sqlfe.formula.nodes import Node
from sqlfe.report import verdict
from sqlfe.report.html import charts, diagram
from sqlfe.report.html.slicing import sliced
from sqlfe.report.remedies import LET_IN, as_options
from sqlfe.report.summary import summarize
from sqlfe.text import counted, without_passwords
from sqlfe.warehouse import Warehouse

_ASSETS = "page.css", "page.js", "ranking.js", "choosing.js"
# What each stage's features are, as a label and as an explanation.
_KINDS = {
    "aggregates": ("summary", "One of the simplest counts, sums and other summaries of related rows."),
    "guided": ("targeted", "A window, filter or comparison, chosen to explain what a model still got wrong."),
    "interactions": ("combination", "Columns or features that tell more together than apart."),
    "trees": ("tree", "The leaf of a small decision tree that a row falls in."),
    "defined": ("hand-written", "A formula that somebody wrote."),
    "native": ("own column", "A column that the table already has, scored for comparison."),
}


def page(
    features: Contents,
    wh: Warehouse | None = None,
    drift: pa.Table | None = None,
    arguments: Sequence[str] | None = None,
) -> str:
    """`arguments` are those with which `sqlfe export` finds the saved features and their source."""
    summary = summarize(features, wh, drift)
    rows = summary.features + summary.native
    queries = _Queries(features, wh)
    return _template().render(
        summary=summary,
        found=summary.findings,
        queries=queries,
        choices=_choices(features, queries),
        command=f"sqlfe export {shlex.join(map(without_passwords, arguments or _arguments(features, wh)))}",
        stages=Counter(row.stage for row in rows),
        kinds={row.stage: _KINDS.get(row.stage, (row.stage, "")) for row in rows},
        top_level=max((row.level for row in rows), default=0) or 1,
        suspects={remark.subject for remark in summary.suspects},
        has_drift=any(row.drift for row in rows),
        schema=diagram.lay_out(summary),
    )


def framed(html: str) -> str:
    """A page for a notebook cell, in a frame that keeps its styles and script apart from the notebook's."""
    return (
        '<iframe title="sqlfe report" sandbox="allow-scripts" allow="clipboard-write" '
        f'style="width:100%;height:760px;border:0" srcdoc="{escape(html)}"></iframe>'
    )


class _Queries:
    """The features' SQL. It reads the warehouse's files and queries by itself, if there is a `source`."""

    def __init__(self, features: Contents, wh: Warehouse | None) -> None:
        self._context, self._formulas, self.source = features.context, features.formulas, wh
        try:
            self.whole = self._query(features.formulas)
        except SchemaError:  # The warehouse at hand is another one, such as the rows to score.
            self.source = None
            self.whole = self._query(features.formulas)

    @property
    def dialect(self) -> str:
        return self.source.dialect if self.source else "duckdb"

    def sql(self, name: str) -> str:
        return render(self._query({name: self._formulas[name]}), self.dialect, pretty=True)

    def _query(self, formulas: Mapping[str, Node]) -> Any:
        return Export(self._context, formulas, self.dialect, source=self.source).unchecked()


def _choices(features: Contents, queries: _Queries) -> dict[str, Any] | None:
    """What the script needs to write the command, the Python and the SQL for any choice of features."""
    if not features.features or features.findings.model:
        return None
    tables = {table.name for table in features.context.schema.tables}
    tables |= set(queries.source.tables if queries.source else ())
    return {
        **sliced(queries.whole, len(features), queries.dialect, tables)._asdict(),
        "shell": [shlex.quote(name) for name in features.names],
        "python": [repr(name) for name in features.names],
    }


def _arguments(features: Contents, wh: Warehouse | None) -> list[str]:
    source = wh and wh.configuration.source
    saved = "predictor.json" if features.findings.model else "features.json"
    return [saved, source] if isinstance(source, str) else [saved]


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("sqlfe.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    folder = files("sqlfe.report.html") / "templates"
    style, *scripts = ((folder / name).read_text(encoding="utf-8") for name in _ASSETS)
    script = "\n".join(scripts)
    environment.filters |= {"counted": counted, "as_options": as_options}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {
        "charts": charts,
        "diagram": diagram,
        "verdicts": verdict,
        "LET_IN": LET_IN,
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return environment.get_template("page.html")
