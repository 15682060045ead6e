"""One measurement of `benchmarks.linear_time`, on whichever checkout is first on the path.

It uses only what this checkout and release 0.1 have in common, and prints a line of JSON.
"""

import importlib.util
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

import sqlfe
from sqlfe.formula.context import Context
from sqlfe.schema import Schema
from tests.formulas import feature_set

WEEKS = (1, 4, 13, 52)
# An operator, its column, and whether it reads refunds alone. Each is taken over every window.
TOTALS = (
    *(("Count", "", False), ("Count", "", True), ("Sum", "amount", False), ("Sum", "quantity", False)),
    *(
        ("Mean", "amount", False),
        ("Mean", "quantity", False),
        ("Max", "amount", False),
        ("Max", "quantity", False),
    ),
)

# What an engineer who knows the schedule would write. The cutoffs are midnights, whole weeks apart.
_BY_HAND = """
    WITH weeks AS (
        SELECT customer_id, week, MAX(as_of) AS as_of, ANY_VALUE(churned) AS churned,
            COUNT(kind) AS n, COUNT(CASE WHEN kind = 'refund' THEN 1 END) AS refunds,
            SUM(amount) AS amounts, COUNT(amount) AS with_amount, MAX(amount) AS top_amount,
            SUM(quantity) AS quantities, COUNT(quantity) AS with_quantity, MAX(quantity) AS top_quantity
        FROM (
            SELECT customer_id, DATE_DIFF('day', TIMESTAMP '2004-12-05', happened_at) // 7 + 1 AS week,
                kind, amount, quantity
            FROM events WHERE happened_at < (SELECT MAX(as_of) FROM labels)
            UNION ALL BY NAME
            SELECT customer_id, DATE_DIFF('day', TIMESTAMP '2004-12-05', as_of) // 7 AS week, as_of, churned
            FROM labels
        ) GROUP BY ALL
    )
    SELECT customer_id, as_of, churned, {columns} FROM weeks WINDOW {windows} QUALIFY as_of IS NOT NULL
"""
_FRAME = "w{0} AS (PARTITION BY customer_id ORDER BY week RANGE {1} PRECEDING)"
_OVER_WEEKS = (
    *("SUM(n) OVER w", "SUM(refunds) OVER w", "SUM(amounts) OVER w", "SUM(quantities) OVER w"),
    *("SUM(amounts) OVER w / SUM(with_amount) OVER w", "SUM(quantities) OVER w / SUM(with_quantity) OVER w"),
    *("MAX(top_amount) OVER w", "MAX(top_quantity) OVER w"),
)
_ONE_WINDOW = """
    SELECT *, amount / AVG(amount) OVER (
        PARTITION BY merchant_id ORDER BY paid_at
        RANGE BETWEEN UNBOUNDED PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING
    ) AS against_usual FROM '{}/payments.parquet'
"""


def timed(work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, {"wall": round(time.perf_counter() - wall, 1), "cpu": round(time.process_time() - cpu, 1)}


def windowed(folder: Path) -> tuple[sqlfe.Warehouse, sqlfe.FeatureSet]:
    """Counts, sums, means and maxima over four windows."""
    links = [
        sqlfe.Relationship("customers", table, "customer_id", "customer_id") for table in ("labels", "events")
    ]
    wh = sqlfe.connect(folder, relationships=links, time_columns={"events": "happened_at"})
    direct = sqlfe.Relationship("labels", "events", "customer_id", "customer_id")
    context = Context(Schema(wh.schema.tables, (direct,)), "labels", "as_of", "churned")
    formulas = []
    for weeks in WEEKS:
        for op, name, refunds in TOTALS:
            tests = f"Within(Age(happened_at, cutoff), {7 * weeks})" + ", Equals(kind, 'refund')" * refunds
            formulas.append(f"{op}(events, {name}{', ' * bool(name)}where=[{tests}])")
    features = feature_set(context, formulas)
    if importlib.util.find_spec("sqlfe.computing.shapes"):
        from sqlfe.computing.shapes import with_shapes

        features = feature_set(with_shapes(wh, context, features.formulas.values()), formulas)
    return wh, features


def checksum(result: pa.Table) -> float:
    """Equal values give an equal sum, up to rounding."""
    return float(
        f"{sum(np.nansum(column.cast(pa.float64()).to_numpy()) for column in result.columns[3:]):.9g}"
    )


def transform(folder: Path) -> dict:
    wh, features = windowed(folder)
    result, figures = timed(lambda: features.transform(wh))
    return figures | {"checksum": checksum(result)}


def _queried(folder: Path, query: str) -> dict:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        for table in ("labels", "events"):
            connection.read_parquet(f"{folder / table}.parquet").create_view(table)
        result, figures = timed(lambda: connection.sql(query).to_arrow_table())
    return figures | {"checksum": checksum(result)}


def view(folder: Path) -> dict:
    return _queried(folder, windowed(folder)[1].to_sql())


def tiles_by_hand(folder: Path) -> dict:
    columns = (f"CAST({sql.replace(' w', f' w{weeks}')} AS DOUBLE)" for weeks in WEEKS for sql in _OVER_WEEKS)
    windows = (_FRAME.format(weeks, weeks - 1) for weeks in WEEKS)
    return _queried(folder, _BY_HAND.format(columns=", ".join(columns), windows=", ".join(windows)))


def postgres_view(folder: Path) -> dict:
    """Wall time alone counts here, as the server does the work."""
    import psycopg

    from sqlfe.engines.postgres import PostgresTarget
    from tests import servers

    features = windowed(folder)[1]
    with servers.postgres_server(servers.postgres_programs()) as url, psycopg.connect(url) as connection:
        connection.execute("SET jit = off; SET work_mem = '64MB'; SET temp_buffers = '1500MB'")
        target, places = PostgresTarget(connection), {}
        for table in ("labels", "events"):
            places[table] = target.upload(duckdb.read_parquet(f"{folder / table}.parquet").to_arrow_reader())
            index = "customer_id, happened_at" if table == "events" else "customer_id"
            connection.execute(f"CREATE INDEX ON {places[table]} ({index}); ANALYZE {places[table]}")
        connection.execute(features.to_sql(dialect="postgres", view="pg_temp.f", tables=places))
        total = " + ".join(f"COALESCE(SUM({name}), 0)" for name in features.names)
        found, figures = timed(lambda: connection.execute(f"SELECT {total} FROM f").fetchall())
        one = time.perf_counter()
        connection.execute("SELECT * FROM f WHERE customer_id = 42").fetchall()
        one = round(1000 * (time.perf_counter() - one))
    return {"wall": figures["wall"], "checksum": float(f"{found[0][0]:.9g}"), "one_entity_ms": one}


def _auc(rows: pa.Table, names: list[str]) -> float:
    """Of one LightGBM, fitted on the first 80% of the payments and scored on the rest."""
    from lightgbm import LGBMClassifier
    from sklearn.metrics import roc_auc_score

    rows = rows.sort_by("paid_at")
    x, y = (
        rows.select(["amount", "channel", *names]).to_pandas(strings_to_categorical=True),
        rows["fraud"].to_numpy(),
    )
    first, rest = slice(0, len(y) * 4 // 5, 4), slice(len(y) * 4 // 5, None)
    model = LGBMClassifier(n_estimators=150, learning_rate=0.05, num_leaves=15, verbose=-1).fit(
        x[first], y[first]
    )
    return round(roc_auc_score(y[rest], model.predict_proba(x[rest])[:, 1]), 4)


def window_by_hand(folder: Path) -> dict:
    result, figures = timed(lambda: duckdb.sql(_ONE_WINDOW.format(folder)).to_arrow_table())
    return figures | {"auc": _auc(result, ["against_usual"])}


def default_run(folder: Path, memory_limit: str | None = None) -> dict:
    """Connect, discover and transform. Under a memory limit the result is written to Parquet."""
    task = json.loads((folder / "task.json").read_text())
    task["table"] = task.pop("root")
    wh, connecting = timed(lambda: sqlfe.connect(folder, memory_limit=memory_limit))
    features, searching = timed(lambda: sqlfe.discover(wh, **task))
    with TemporaryDirectory() as out:
        path = Path(out) / "features.parquet"
        result, applying = timed(
            lambda: features.to_parquet(wh, path) if memory_limit else features.transform(wh)
        )
    steps = {"connect": connecting, "discover": searching, "transform": applying}
    found = features.findings
    figures = {clock: round(sum(step[clock] for step in steps.values()), 1) for clock in ("wall", "cpu")}
    figures |= {f"{name}_cpu": step["cpu"] for name, step in steps.items()}
    figures |= {"features": len(features), "learned_from": found.rows, "peak_mb": _peak_mb()}
    figures |= {"holdout": found.holdout and round(found.holdout.with_features, 4), "notes": found.notes}
    return figures | ({"auc": _auc(result, features.names)} if task["table"] == "payments" else {})


def within_2gb(folder: Path) -> dict:
    return default_run(folder, "2GB")


def _peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
