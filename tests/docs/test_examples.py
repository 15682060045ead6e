"""The examples of the README and the guides run as written, in order, beside what `sqlfe demo` leaves."""

import re
import shlex
import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
import sklearn.ensemble  # noqa: F401  (loads OpenMP, so that its threads can be limited)
from threadpoolctl import threadpool_limits

import sqlfe
from sqlfe import cli
from tests.docs.pages import ROOT, blocks


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "sqlfe-demo"
    assert cli.run(["demo", "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def follow(demo, tmp_path, monkeypatch):
    """Runs a page's examples, and gives the variables that they leave."""
    shutil.copytree(demo, tmp_path / demo.name)
    monkeypatch.chdir(tmp_path)
    names = {"sqlfe": sqlfe}

    def run(path, most=None):
        for language, code in blocks(ROOT / path)[:most]:
            if language == "python":
                exec(compile(code, ROOT / path, "exec"), names)
            elif language == "sh":
                for line in filter(None, code.replace("\\\n", " ").splitlines()):
                    run_command(*shlex.split(line, comments=True))
        return names

    # On a busy machine, scikit-learn's threads spin for far longer than they work.
    with threadpool_limits(1, user_api="openmp"):
        yield run
    for value in names.values():
        if isinstance(value, sqlfe.Warehouse):
            value.close()


def run_command(program, *arguments):
    if program == "make":
        # These install the package and run this very suite.
        assert re.search(rf"^{arguments[0]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
    else:
        assert (program, cli.run(list(arguments))) == ("sqlfe", 0)


def gain(features):
    return features.findings.holdout.with_features - features.findings.holdout.without_features


def test_readme(follow, tmp_path):
    left = follow("README.md")
    assert left["table"].column_names[-len(left["features"]) :] == left["features"].names
    assert sqlfe.load(tmp_path / "sqlfe-demo" / "features.json").names == left["features"].names


def test_churn(follow, tmp_path, monkeypatch):
    left = follow("docs/churn.md")
    assert gain(left["features"]) > 0.15
    assert 0 < left["today"]["risk"].mean() < 0.5
    assert "CREATE VIEW churn_today" in (tmp_path / "churn_today.sql").read_text()
    monkeypatch.chdir(tmp_path / "exports")
    sql = (tmp_path / "churn" / "features.sql").read_text()
    assert len(duckdb.connect().sql(sql).fetchall()) == len(left["training"])


def test_single_table(follow):
    left = follow("docs/single-table.md")
    assert {"debt", "income"} <= set(left["readable"].reads()["loans"])
    assert any("earlier_sessions" in name for name in left["features"].names)
    assert gain(left["features"]) > 0


def test_deploying(follow, capsys):
    assert "CREATE VIEW analytics.churn_today" in follow("docs/deploy.md")["sql"]
    assert "features agree on duckdb" in capsys.readouterr().out


def test_second_month(follow, tmp_path):
    left = follow("docs/second-month.md")
    assert left["retrained"].names[: len(left["features"])] == left["features"].names
    assert left["features"].names[: len(left["mine"])] == left["mine"].names
    assert left["now"].with_features > left["now"].without_features + 0.1
    assert not left["comparison"].is_worse
    assert list((tmp_path / "analytics").rglob("churn_features.sql"))


def test_scikit_learn(follow):
    left = follow("docs/scikit-learn.md")
    assert left["pipeline"].score(left["X"], left["y"]) > 1 - left["y"].mean()


def test_predictor(follow):
    left = follow("docs/predictor.md")
    assert sqlfe.load_predictor("predictor.json").to_sql() == left["predictor"].to_sql()


def test_scale_without_a_cluster(follow, tmp_path):
    for folder in ("lake", "scratch"):
        (tmp_path / folder).mkdir()
    with duckdb.connect("sqlfe-demo/shop.duckdb", read_only=True) as shop:
        for name in ("labels", "customers", "tickets"):
            shop.table(name).to_parquet(f"lake/{name}.parquet")
    left = follow("docs/scale.md", most=1)
    assert pq.read_table("features.parquet").shape == (left["wh"].rows("labels"), 3 + len(left["features"]))
