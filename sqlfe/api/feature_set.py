"""A feature set, found or written, and all that can be done with it."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pyarrow as pa

from sqlfe.compiler.query import Compiler
from sqlfe.computing.shapes import with_shapes
from sqlfe.durations import Duration, Moment
from sqlfe.errors import FormatError, FormulaError, SchemaError, TaskError
from sqlfe.features import (
    auditing,
    curating,
    drifting,
    native,
    recoding,
    requirements,
    saved,
    storing,
    verification,
)
from sqlfe.features.applying import TransformJob, as_arrow
from sqlfe.features.comparison import Comparison
from sqlfe.features.contents import Contents
from sqlfe.features.exporting import Export
from sqlfe.features.records import Feature, Findings, Holdout
from sqlfe.features.verification import Verification
from sqlfe.output import PathLike, write_text
from sqlfe.question import Question, ask
from sqlfe.warehouse import Warehouse


@dataclass(frozen=True, repr=False)
class FeatureSet(Contents):
    """Named formulas, best first, with what is known about them. Immutable; holds no connection."""

    def add(self, wh: Warehouse, features: Mapping[str, str], *, trust: Iterable[str] = ()) -> "FeatureSet":
        """A new set with these names and formulas too, which may use the set's own by name. See `define`."""
        asked = self.context
        question = ask(wh, asked.root, asked.target, asked.cutoff or False, asked.horizon, trust=trust)
        added = _defined(wh, question, features, self)
        context = curating.common_context(self.context, self.features, added.context, added.features)
        both = self.features + added.features
        findings = curating.united_findings(
            self.findings, self.features, added.findings, added.features, both
        )
        return FeatureSet(context, both, self.native, findings)

    def keep(self, names: str | Iterable[str]) -> "FeatureSet":
        """Only these features, in this order."""
        return self._with(curating.named(self.features, names))

    def drop(self, names: str | Iterable[str]) -> "FeatureSet":
        """All features but these."""
        dropped = {feature.name for feature in curating.named(self.features, names)}
        return self._with([feature for feature in self.features if feature.name not in dropped])

    def rename(self, names: Mapping[str, str]) -> "FeatureSet":
        """The same features, with each old name in `names` replaced by its new one."""
        return self._with(curating.renamed(self.features, names))

    def union(self, other: "FeatureSet") -> "FeatureSet":
        """These features, then the formulas that only `other` has. Both must answer the same question."""
        _require_set(other, "united")
        context = curating.common_context(self.context, self.features, other.context, other.features)
        features = curating.united(context, self.features, other.features)
        findings = curating.united_findings(
            self.findings, self.features, other.findings, other.features, features
        )
        return FeatureSet(context, features, self.native, findings)

    __or__ = union

    def check(self, wh: Warehouse, *, rows: Any = None, as_of: Moment | None = None) -> list[str]:
        """A sentence for each way in which `wh` falls short of what the features need.

        A set that was saved without the leak tests is put to them, and each leak is such a way.
        """
        job = TransformJob(wh, self.context, self.formulas, None, _read_once(rows), as_of)
        return (job.problems() or auditing.leaks(self, wh)) + native.lacking(self, wh, job.rows)

    def transform(
        self, wh: Warehouse, *, where: str | None = None, rows: Any = None, as_of: Moment | None = None
    ) -> pa.Table:
        """The root's own columns and then the features, one row for each root row, in the root's order.

        `rows` is a table, or the name of one, to use in place of the root. `where` is a SQL condition on
        it. `as_of` gives every row the same cutoff: "now", or a date or time.
        """
        return self._job(wh, where, rows, as_of).table()

    def stream(
        self, wh: Warehouse, *, where: str | None = None, rows: Any = None, as_of: Moment | None = None
    ) -> pa.RecordBatchReader:
        """What `transform` gives, a batch at a time."""
        return self._job(wh, where, rows, as_of).stream()

    def to_spark(
        self, wh: Warehouse, *, where: str | None = None, rows: str | None = None, as_of: Moment | None = None
    ) -> Any:
        """What `transform` gives on a Spark warehouse, as a DataFrame in no set order that is not yet run."""
        return storing.to_spark(self._job(wh, where, rows, as_of))

    def to_parquet(
        self,
        wh: Warehouse,
        path: PathLike,
        *,
        where: str | None = None,
        rows: Any = None,
        as_of: Moment | None = None,
        overwrite: bool = False,
    ) -> int:
        """Write what `transform` gives to a Parquet file, and return the number of rows."""
        return storing.to_parquet(self._job(wh, where, rows, as_of), path, overwrite)

    def to_table(
        self,
        wh: Warehouse,
        name: str,
        database: PathLike | None = None,
        *,
        where: str | None = None,
        rows: Any = None,
        as_of: Moment | None = None,
        overwrite: bool = False,
    ) -> int:
        """Write what `transform` gives to a table in the DuckDB file `database`, or else in the
        warehouse itself, and return the number of rows."""
        job = self._job(wh, where, rows, as_of)
        return storing.to_table(job, name, database, overwrite)

    def to_view(
        self,
        wh: Warehouse,
        name: str,
        database: PathLike | None = None,
        *,
        rows: str | None = None,
        as_of: Moment | None = None,
        overwrite: bool = False,
    ) -> None:
        """Create the view in the DuckDB file `database`, or else in the warehouse itself."""
        storing.to_view(self._job(wh, None, rows, as_of), name, database, overwrite)

    def to_sql(
        self,
        *,
        dialect: str = "duckdb",
        view: str | None = None,
        tables: Mapping[str, str] | None = None,
        rows: str | None = None,
        as_of: Moment | None = None,
        source: Warehouse | None = None,
        overwrite: bool = False,
    ) -> str:
        """One SELECT that gives what `transform` gives, for "duckdb", "postgres", "spark", "trino",
        "bigquery" or "snowflake".

        `view` wraps it in CREATE VIEW, or with `overwrite` in CREATE OR REPLACE VIEW. `tables` maps table
        names to qualified ones. `rows` and `as_of` make it a scoring query. With `source`, it reads that
        warehouse's files and queries by itself.
        """
        export = self._export(dialect, tables, rows, as_of, source)
        return export.text(view, overwrite=overwrite)

    def to_dbt(
        self,
        directory: PathLike,
        *,
        name: str = "features",
        dialect: str = "duckdb",
        tables: Mapping[str, str] | None = None,
        rows: str | None = None,
        as_of: Moment | None = None,
        source: Warehouse | None = None,
        refs: Mapping[str, str] | None = None,
        incremental: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Add the model `name`, with descriptions and tests, to the dbt project in `directory` or a new one.

        `refs` maps tables to the project's models. With `incremental`, a run adds only new rows.
        `overwrite` replaces what an earlier export wrote for this model, and never another file.
        """
        from sqlfe.features.dbt import write_model

        export = self._export(dialect, tables, rows, as_of, source)
        write_model(export, directory, name, refs, incremental=incremental, overwrite=overwrite)

    def verify(
        self,
        wh: Warehouse,
        *,
        on: Any = None,
        dialect: str | None = None,
        tables: Mapping[str, str] | None = None,
        upload: bool = False,
        where: str | None = None,
        rows: str | None = None,
        as_of: Moment | None = None,
    ) -> Verification:
        """Run the export on an engine, and compare its values with what `transform` gives on `wh`.

        `on` is a DB-API connection that speaks `dialect`, a database's URL, or a Spark master or session;
        without it, the warehouse's own engine. `upload` copies the data there for the while; else its own
        tables are read. With `rows` or `as_of`, it is the scoring query that is run.
        """
        job = TransformJob(wh, self.context, self.formulas, where, rows, as_of)
        return verification.verify(job, on, dialect, tables, upload)

    def evaluate(self, wh: Warehouse, *, where: str | None = None) -> Holdout:
        """The score with and without the features, on the labelled rows that pass `where`: by default, those
        that are later than all that the search had.

        A model is fitted on the labelled rows before them. If there are none, they are split as in a search.
        """
        from sqlfe.search.selection import evaluation

        score = evaluation.evaluate(wh, self, where)
        for sentence in auditing.leaks(self, wh):
            warnings.warn(sentence, stacklevel=2)
        return score

    def compare(self, other: "FeatureSet", wh: Warehouse, *, where: str | None = None) -> Comparison:
        """What `evaluate` gives for both sets on the same rows, and the formulas that only one has."""
        from sqlfe.search.selection import evaluation

        _require_set(other, "compared")
        curating.common_question(self.context, other.context, "compared", ("root", "cutoff", "target"))
        return evaluation.compare(wh, self, other, where)

    def drift(
        self, wh: Warehouse, *, where: str | None = None, rows: Any = None, as_of: Moment | None = None
    ) -> pa.Table:
        """For each feature, its `shift` since training (the population stability index) and its shares of
        NULL then and now. If it `grows` with time by itself, the shift leaves that out. It needs no labels.
        The rows are chosen as in `transform`."""
        return drifting.drift(
            TransformJob(wh, self.context, self.formulas, where, rows, as_of), self.features
        )

    def with_baseline(self, wh: Warehouse, *, where: str | None = None) -> "FeatureSet":
        """The same features, with the rows that pass `where` as what `drift` compares with."""
        job = TransformJob(wh, self.context, self.formulas, where)
        return replace(self, features=drifting.with_baseline(job, self.features))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the feature set as JSON, which `sqlfe.load` reads back."""
        write_text(
            path, saved.encode(self.context, self.features, self.native, self.findings), overwrite=overwrite
        )

    def recode(self, method: str = "part", *, categories: str | None = None) -> "FeatureSet":
        """The features and the root's own columns, recoded by their MODL parts or scaled.

        `method` is "part", "label", "dummies", "information", "rank", "standard" or "minmax". The last
        three suit numbers only, and give categories dummies, unless `categories` names another method.
        """
        columns, found = self.features + self.native, self.findings
        findings = Findings(found.task, found.classes, searched_until=found.searched_until)
        recoded = recoding.recoded(self.context, columns, findings.classes, method, categories)
        return FeatureSet(self.context, recoded, findings=findings)

    def report(
        self,
        path: PathLike,
        wh: Warehouse | None = None,
        *,
        drift: pa.Table | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the report, one HTML file that needs no network. `wh` adds what it noted about the data, and
        `drift` the table that the method of that name gave."""
        from sqlfe.report.html.page import page

        write_text(path, page(self, wh, drift), overwrite=overwrite)

    def _repr_html_(self) -> str:
        from sqlfe.report.html.page import framed, page

        return framed(page(self))

    def _job(self, wh: Warehouse, where: str | None, rows: Any, as_of: Moment | None) -> TransformJob:
        job = TransformJob(wh, self.context, self.formulas, where, _read_once(rows), as_of)
        native.warn_if_lacking(self, wh, job.rows)
        return job

    def _export(self, *settings: Any) -> Export:
        export = Export(self.context, self.formulas, *settings)
        native.warn_if_lacking(self, export.source, export.rows)
        return export

    def _with(self, features: Sequence[Feature]) -> "FeatureSet":
        findings = curating.findings_for(self.findings, self.features, features)
        return FeatureSet(self.context, tuple(features), self.native, findings)

    def __repr__(self) -> str:
        subject = ".".join(filter(None, (self.context.root, self.context.target)))
        return f"<FeatureSet of {len(self)} features for {subject}>"


def define(
    wh: Warehouse,
    *,
    table: str,
    features: Mapping[str, str],
    cutoff: str | Literal[False] | None = None,
    target: str | None = None,
    horizon: Duration | None = None,
    trust: Iterable[str] = (),
) -> FeatureSet:
    """Features from their names and formulas, such as {"orders_30d": "Count(orders where last 30 days)"}.

    The other arguments are those of `discover`, and so are the rules of time: a formula that would read
    what is not yet known is refused. With a `target`, each feature gets its level and the set its score.
    """
    return _defined(wh, ask(wh, table, target, cutoff, horizon, trust=trust), features)


def _defined(
    wh: Warehouse, question: Question, texts: Mapping[str, str], earlier: FeatureSet | None = None
) -> FeatureSet:
    from sqlfe.features.defining import defined, with_label

    if question.context.horizon_seconds:  # Earlier labels can be read, and must wait for it.
        question = replace(question, context=with_label(wh, question.context))
    features = defined(wh, question, texts, earlier.features if earlier else ())
    if question.target is not None:
        from sqlfe.search.options import Options
        from sqlfe.search.running import search

        known = earlier.findings if earlier is not None else Findings()
        options = Options(
            stages=[], task=known.task or None, entity=known.entity or None, weight=known.weight
        )
        return FeatureSet(**vars(search(wh, question, options, features)))
    formulas = [feature.formula for feature in features]
    context = with_shapes(wh, requirements.narrowed(question.context, formulas), formulas)
    return FeatureSet(
        context, features, findings=Findings(suspected=question.suspected, cautions=question.cautions)
    )


def _read_once(rows: Any) -> Any:
    """A stream of rows cannot be read again."""
    return rows if rows is None or isinstance(rows, str) else as_arrow(rows)


def _require_set(other: object, verb: str) -> None:
    if not isinstance(other, FeatureSet):
        raise TaskError(f"A feature set can be {verb} with another, not with a {type(other).__name__}.")


def load(path: PathLike) -> FeatureSet:
    """Read a feature set that `FeatureSet.save` wrote."""
    parts = saved.decode(path)
    try:
        features = FeatureSet(*parts)
        Compiler(features.context).features(features.formulas)
        requirements.reads(features.context, (column.formula for column in features.native))
    except (FormulaError, SchemaError, OverflowError, RecursionError) as error:
        raise FormatError(f"{path} is damaged: {error}") from error
    return features
