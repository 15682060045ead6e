"""A summary as one HTML page that needs no network. The templates escape every name and value."""

from base64 import b64encode
from collections import Counter
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from sqlfe.compiler.query import Compiler
from sqlfe.compiler.render import render
from sqlfe.features.exporting import Export
from sqlfe.features.feature_set import FeatureSet
from sqlfe.formula.nodes import Node
from sqlfe.report import charts, diagram
from sqlfe.report.summary import METRICS, summarize
from sqlfe.text import counted
from sqlfe.warehouse import Warehouse


def page(features: FeatureSet, wh: Warehouse | None = None) -> str:
    summary = summarize(features, wh)
    rows = summary.features + summary.native
    return _template().render(
        summary=summary,
        found=summary.findings,
        sql={name: _sql(features, name, formula) for name, formula in features.formulas.items()},
        stages=Counter(row.stage for row in rows),
        top_level=max((row.level for row in rows), default=0) or 1,
        suspects={remark.subject for remark in summary.findings.suspected},
        schema=diagram.lay_out(summary),
    )


def framed(html: str) -> str:
    """A page for a notebook cell, in a frame that keeps its styles and script apart from the notebook's."""
    return (
        '<iframe title="sqlfe report" sandbox="allow-scripts" allow="clipboard-write" '
        f'style="width:100%;height:760px;border:0" srcdoc="{escape(html)}"></iframe>'
    )


def _sql(features: FeatureSet, name: str, formula: Node) -> str:
    """One feature's query, without an export's header. Where it will do, the compiler alone is quicker."""
    context, one = features.context, {name: formula}
    converts = any(table.conversions for table in context.schema.tables)
    query = Export(context, one).unchecked() if converts else Compiler(context).features(one)
    return render(query, "duckdb", pretty=True)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("sqlfe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    folder = files("sqlfe.report") / "templates"
    style, script = ((folder / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    environment.filters |= {"counted": counted}
    environment.globals |= {
        "charts": charts,
        "diagram": diagram,
        "metrics": METRICS,
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return environment.get_template("page.html")
