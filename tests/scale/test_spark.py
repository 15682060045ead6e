"""The whole product on Spark, judged against DuckDB."""

import os
import subprocess
import sys
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sqlfe
from benchmarks.scale_data import Shape, write
from sqlfe.compiler.syntax import fill
from sqlfe.errors import EngineError, OutputError, SourceError, TaskError
from tests.compiler import plans
from tests.exports import shop as tiny
from tests.formulas import close_to, feature_set
from tests.interpreter import interpret
from tests.scale.shop import NARROW, TASK, assert_same_values, cached_and_views
from tests.servers import connect_url, require_module


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write(Shape(customers=3_000, events=60_000, products=5), tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def on_spark(spark, data):
    with sqlfe.connect(data, spark=spark) as wh:
        yield wh


@pytest.fixture(scope="module")
def searched(spark, on_spark):
    """A long list found on Spark, which chance sways less, and what the session held before and after."""
    before = cached_and_views(spark)
    return sqlfe.discover(on_spark, **TASK, max_features=200), before, cached_and_views(spark)


@pytest.fixture(scope="module")
def stored(spark):
    """The tiny shop as tables of a schema of its own, and features of it."""
    spark.sql("CREATE SCHEMA tiny")
    spark.sql("USE tiny")
    for name, rows in tiny.TABLES.items():
        with sqlfe.connect({name: rows}, spark=spark) as wh:
            spark.table(wh.source(name).name).coalesce(1).write.saveAsTable(name)
    features = feature_set(tiny.context(), list(tiny.FORMULAS.values()))
    with sqlfe.connect(spark, tables=list(tiny.TABLES), relationships=[], time_columns={}) as wh:
        yield wh, features.rename(dict(zip(features.names, tiny.FORMULAS, strict=True)))
    spark.sql("USE default")
    spark.sql("DROP SCHEMA tiny CASCADE")


def test_the_same_schema_is_inferred(on_spark, data):
    assert on_spark.schema == sqlfe.connect(data).schema
    assert (len(on_spark.relationships), on_spark.time_columns["events"]) == (2, "happened_at")


def test_features_found_on_either_engine_have_the_same_values_on_both_and_score_alike(
    searched, on_spark, data, tmp_path
):
    wh, unseen = sqlfe.connect(data), sqlfe.connect(write(Shape(20_000, 400_000, products=5), tmp_path))
    scores = []
    for features in (searched[0], sqlfe.discover(wh, **TASK, max_features=200)):
        assert_same_values(features, features.transform(wh), features.transform(on_spark))
        rows = features.transform(unseen).slice(3_000)
        x = np.column_stack([rows[name] for name in features.names if rows[name].type == pa.float64()])
        y = rows["churned"].to_numpy()
        model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(C=0.01))
        scores.append(roc_auc_score(y[1::2], model.fit(x[::2], y[::2]).predict_proba(x[1::2])[:, 1]))
    assert min(scores) > 0.65
    assert abs(scores[0] - scores[1]) < 0.01


def test_the_other_stages_and_the_predictor_run_there_too(on_spark, data):
    stages = [*NARROW, sqlfe.Interactions(), sqlfe.Trees(count=2)]
    outputs = sqlfe.fit_predictor(on_spark, **TASK, stages=stages, holdout=0).outputs()
    assert_same_values(outputs, outputs.transform(sqlfe.connect(data)), outputs.transform(on_spark))


def test_a_search_leaves_nothing_in_the_session(searched):
    _, before, after = searched
    assert after == before


def test_a_failed_search_leaves_nothing_in_the_session(spark, on_spark):
    class Failing:
        def run(self, pool):
            assert cached_and_views(spark)[0] > before[0]
            raise KeyboardInterrupt

    before = cached_and_views(spark)
    with pytest.raises(KeyboardInterrupt):
        sqlfe.discover(on_spark, **TASK, exclude=["events"], stages=[Failing()])
    assert cached_and_views(spark) == before


def test_results_come_in_order_as_a_table_a_stream_or_a_file(stored, tmp_path):
    wh, features = stored
    assert features.to_parquet(wh, tmp_path / "out.parquet") == 4
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == tiny.EXPECTED
    backwards = features.transform(wh, rows=tiny.TABLES["labels"].take([3, 2, 1, 0]))
    assert backwards.to_pydict() == {name: values[::-1] for name, values in tiny.EXPECTED.items()}
    assert features.stream(wh, where="customer_id < 0").read_all().shape == (0, len(tiny.EXPECTED))


def test_results_stay_on_spark_as_a_frame_a_table_or_a_view(spark, stored):
    wh, features = stored
    assert features.to_table(wh, "kept") == 4
    features.to_view(wh, "live")
    order = [("customer_id", "ascending"), ("as_of", "ascending")]
    for frame in (features.to_spark(wh), spark.table("kept"), spark.table("live")):
        assert (
            frame.toArrow().sort_by(order).to_pydict() == pa.table(tiny.EXPECTED).sort_by(order).to_pydict()
        )


def test_no_table_is_lost_to_a_name_clash_or_a_failure(spark, stored):
    wh, features = stored
    spark.sql("CREATE TABLE old USING parquet AS SELECT 7 AS n")
    with pytest.raises(OutputError, match="already exists"):
        features.to_table(wh, "old")
    with pytest.raises(OutputError, match="computed from"):
        features.to_table(wh, "orders", overwrite=True)
    only_home = features.keep("home")
    with pytest.raises(EngineError, match="Spark said"):
        only_home.to_table(wh, "old", where="CAST('x' || customer_id AS INTEGER) = 1", overwrite=True)
    assert [row.n for row in spark.table("old").collect()] == [7]
    assert not [
        row for row in spark.sql("SHOW TABLES").collect() if "sqlfe" in row[1] and not row.isTemporary
    ]
    assert only_home.to_table(wh, "old", overwrite=True) == spark.table("old").count() == 4


def test_times_in_text_and_numbers_are_read_whatever_the_sessions_zone(spark):
    # In the session's zone, this hour was skipped.
    moment = datetime(2024, 3, 10, 2, 30)
    frame = spark.sql(
        "SELECT '2024-03-10 02:30:00' AS sent_at, 1710037800 AS paid_at, 20240310 AS due_date,"
        " '25/03/2024' AS day"
    )
    with sqlfe.connect({"bills": frame}) as wh:
        (row,) = wh.engine.fetch(fill("SELECT * FROM $t", t=wh.source("bills"))).to_pylist()
    assert row == {"sent_at": moment, "paid_at": moment, "due_date": date(2024, 3, 10), "day": "25/03/2024"}


def test_labels_are_made_on_spark(stored, spark):
    asked = {"entity": "customers", "events": "orders", "label": "count(*)", "horizon": "30d", "name": "next"}
    links = tiny.DECLARED | {"relationships": tiny.DECLARED["relationships"][1:]}
    made = []
    for source in (spark, tiny.TABLES):
        with sqlfe.connect(source, tables=["customers", "orders"], **links) as wh:
            wh = sqlfe.make_labels(wh, **asked, cutoffs=["2024-02-01"])
            rows = wh.engine.fetch(fill("SELECT * FROM $t", t=wh.source("next")))
            made.append(rows.sort_by("customer_id").to_pydict())
    assert made[0] == made[1]
    assert made[0]["label"] == [1, 1, 0, 0]


def test_mistakes_are_named(spark, data, stored):
    with pytest.raises(SourceError, match="setting of DuckDB"):
        sqlfe.connect(spark, memory_limit="1GB")
    with pytest.raises(SourceError, match="must be a SparkSession"):
        sqlfe.connect(data, spark="cluster")
    with pytest.raises(SourceError, match=r"nowhere\.orders"):
        sqlfe.connect(spark, tables=["nowhere.orders"])
    with pytest.raises(EngineError, match="already has a session"):
        sqlfe.connect(data, spark="local[7]")
    with pytest.raises(TaskError, match="not on Spark"):
        stored[1].to_spark(tiny.warehouse())


def assert_python_succeeds(*arguments, env=None):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_search_through_connect(spark, data):
    require_module("grpc", "Spark Connect")
    before = cached_and_views(spark)
    # A Connect session changes its process for good.
    script = "import sys; from tests.scale.cluster import check; check(*sys.argv[1:])"
    assert_python_succeeds("-c", script, data, connect_url(spark))
    assert cached_and_views(spark) == before


@pytest.mark.long
def test_a_cluster_with_executor_processes_through_a_classic_session_and_connect(spark, data, tmp_path):
    require_module("grpc", "Spark Connect")
    import pyspark

    # Workers write under Spark's home, so they get one of their own.
    (home := tmp_path / "home").mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__path__[0]) / part)
    (home / "RELEASE").touch()
    environment = {**os.environ, "SPARK_HOME": str(home)}
    assert_python_succeeds("-m", "tests.scale.cluster", data, tmp_path, env=environment)


def test_histories_are_merged_on_the_executors(spark, monkeypatch):
    _, context, tables = plans.awkward()
    week = "where=[Within(Age(at, cutoff), 7)]"
    features = feature_set(context, [f"Sum(sales, x, {week})", "StdDev(sales, x)"])
    formulas = list(features.formulas.values())
    expected = list(map(close_to, interpret(formulas, context, tables)))
    plans.follow("running", monkeypatch)
    with sqlfe.connect(tables, spark=spark, relationships=[], time_columns={}) as wh:
        assert plans.scanned(wh, context, formulas) == expected
        result = features.transform(wh)
    assert [result[name].to_pylist() for name in features.names] == expected
