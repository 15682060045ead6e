"""The commands that take a saved feature set: `export`, `apply` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from sqlfe.cli.options.curation import Curation, Saved
from sqlfe.cli.options.groups import Repeated, Text, pairs, stated
from sqlfe.cli.options.rows import AsOf, Rows, Where
from sqlfe.cli.options.source import Connection, Source
from sqlfe.cli.results import AsJson, Overwrite, announce, show_json
from sqlfe.output import write_text
from sqlfe.text import counted, printable, without_passwords

DIALECTS = "duckdb, postgres, spark, trino, bigquery or snowflake"

Mapped = Annotated[
    Repeated, Option("--map", metavar="TABLE=NAME", help="A table's name on the target, such as prod.orders.")
]


def export(
    saved: Saved,
    source: Annotated[
        Text, Argument(metavar="SOURCE", help="Makes the SQL read this source's files by their paths.")
    ] = None,
    *,
    dialect: Annotated[
        Text, Option(metavar="NAME", help=f"{DIALECTS}. Default: SOURCE's, or duckdb.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the SQL here; or, to a .json, the chosen features.")
    ] = None,
    dbt: Annotated[
        Path | None, Option(metavar="DIR", help="Add a model to this dbt project, or a new one.")
    ] = None,
    refs: Annotated[
        Repeated, Option("--ref", metavar="TABLE=MODEL", help="Read a table from this dbt model.")
    ] = None,
    incremental: Annotated[bool, Option("--incremental", help="A dbt run adds only new rows.")] = False,
    view: Annotated[Text, Option(metavar="NAME", help="Wrap in CREATE VIEW, or name the dbt model.")] = None,
    mapped: Mapped = None,
    rows: Rows = None,
    as_of: AsOf = None,
    curation: Curation,
    connection: Connection,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write the features as SQL or as a dbt project."""
    if out and dbt:
        raise BadParameter("choose one of them", param_hint="--out and --dbt")
    if (refs or incremental) and not dbt:
        raise BadParameter("they shape a dbt model, so they need --dbt", param_hint="--ref and --incremental")
    features = curation.load(saved)
    with connection.open_if_given(source) as wh:
        dialect = dialect or (wh.dialect if wh else None)
        options = stated(dialect=dialect, tables=pairs("--map", mapped), rows=rows, as_of=as_of, source=wh)
        if dbt:
            options |= stated(name=view, refs=pairs("--ref", refs))
            features.to_dbt(dbt, incremental=incremental, overwrite=overwrite, **options)
        elif out and out.suffix.lower() == ".json":
            if options or view:
                raise BadParameter("a .json holds no SQL: only choose its features", param_hint="--out")
            features.save(out, overwrite=overwrite)
        else:
            sql = features.to_sql(view=view, overwrite=overwrite and view is not None, **options) + ";\n"
            if not out:
                return show_json({"features": features.names, "sql": sql}) if as_json else print(sql, end="")
            write_text(out, sql, overwrite=overwrite)
    sentence = f"Wrote {counted(len(features), 'feature')} to {out or dbt}."
    announce(sentence, as_json, features=features.names, path=out or dbt)


def apply(
    saved: Saved,
    source: Source,
    *,
    view: Annotated[Text, Option(metavar="NAME", help="Create this view.")] = None,
    table: Annotated[Text, Option(metavar="NAME", help="Create this table.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write this Parquet file.")] = None,
    database: Annotated[
        Path | None, Option(metavar="FILE", help="The DuckDB file for the view or table. Default: SOURCE.")
    ] = None,
    where: Where = None,
    rows: Rows = None,
    as_of: AsOf = None,
    curation: Curation,
    connection: Connection,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Compute the features into a view, a table or a Parquet file."""
    if len(made := stated(view=view, table=table, path=out)) != 1:
        raise BadParameter("give exactly one of them", param_hint="--view, --table and --out")
    if view and where:
        raise BadParameter("a view has every row: filter when you read it", param_hint="--where")
    if out and (database or out.suffix.lower() != ".parquet"):
        raise BadParameter("name a .parquet file, and no --database", param_hint="--out")
    features = curation.load(saved)
    options = stated(database=database, where=where, rows=rows, as_of=as_of, overwrite=overwrite)
    with connection.opened(source, "Computing features") as wh:
        if view is not None:
            features.to_view(wh, view, **options)
            count, sentence = None, f"Created the view {view}"
        elif table is not None:
            count, sentence = features.to_table(wh, table, **options), f"Created the table {table}"
        elif out is not None:
            count, sentence = features.to_parquet(wh, out, **options), f"Wrote {out}"
    size = counted(len(features), "feature") + ("" if count is None else f" for {counted(count, 'row')}")
    announce(f"{sentence}, with {size}.", as_json, **made, features=features.names, rows=count)


def verify(
    saved: Saved,
    source: Source,
    *,
    on: Annotated[
        Text, Option(metavar="URL", help="postgresql://..., trino://..., a Spark master... Default: SOURCE.")
    ] = None,
    dialect: Annotated[Text, Option(metavar="NAME", help=f"{DIALECTS}, if the URL does not tell.")] = None,
    upload: Annotated[bool, Option("--upload", help="Copy SOURCE there, and drop it after.")] = False,
    schema_only: Annotated[
        bool, Option("--schema-only", help="Only check that SOURCE has the tables and columns needed.")
    ] = False,
    mapped: Mapped = None,
    where: Where = None,
    rows: Rows = None,
    as_of: AsOf = None,
    curation: Curation,
    connection: Connection,
    as_json: AsJson = False,
) -> None:
    """Run the export on an engine, and compare its values with DuckDB's."""
    options = stated(
        on=on, dialect=dialect, upload=upload or None, tables=pairs("--map", mapped), where=where
    )
    if schema_only and options:
        raise BadParameter("it checks SOURCE alone, and runs no export", param_hint="--schema-only")
    features = curation.load(saved)
    with connection.opened(source, "Verifying") as wh:
        if schema_only:
            problems = features.check(wh, rows=rows, as_of=as_of)
            facts = {"ok": not problems, "problems": problems}
            lines = problems or [f"{source} has all that the features need."]
        else:
            result = features.verify(wh, rows=rows, as_of=as_of, **options)
            facts = {
                key: getattr(result, key) for key in ("ok", "dialect", "rows", "problems", "differences")
            }
            lines = str(result).split("\n")
    show_json(facts) if as_json else print(*(printable(without_passwords(line)) for line in lines), sep="\n")
    raise Exit(0 if facts["ok"] else 1)
