from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlfe
from sqlfe.cli.options.stages import Stages
from tests.cli.conftest import listing
from tests.formulas import close_to
from tests.report import samples

CHURN = "shop.duckdb --table labels --target churned --cutoff as_of --out out"
QUICK = "--stages aggregates --candidates 30 --holdout 0"


def test_discover_writes_what_the_api_finds(command, folder):
    outcome = command(f"discover {CHURN} --stages aggregates --candidates 40 --exclude sessions --seed 3")
    with sqlfe.connect("shop.duckdb") as wh:
        settings = {"stages": [sqlfe.Aggregates(40)], "exclude": ["sessions"], "seed": 3}
        expected = sqlfe.discover(wh, table="labels", target="churned", cutoff="as_of", **settings)
    assert sqlfe.load("out/features.json") == expected
    assert listing("out") == ["features.json", "features.sql", "report.html"]
    assert expected.names[0] in outcome.out and "Held-out AUC on the latest" in outcome.out
    assert not outcome.err and "\x1b" not in outcome.out


def test_the_sql_for_files_runs_from_any_folder(command, folder, monkeypatch):
    with duckdb.connect("shop.duckdb") as connection:
        (folder / "files").mkdir()
        for name in ("labels", "customers", "tickets"):
            connection.table(name).to_csv(f"files/{name}.csv")
    found = command(f"discover {CHURN.replace('shop.duckdb', 'files')} {QUICK} --json").json
    best = found["features"][0]["name"]
    with sqlfe.connect("files") as wh:
        expected = sqlfe.load(found["files"][0]).transform(wh)[best].to_pylist()
    monkeypatch.chdir("out")
    computed = duckdb.sql((folder / "out/features.sql").read_text()).order("as_of, customer_id")
    assert computed.to_arrow_table()[best].to_pylist() == close_to(expected)


def test_on_spark_the_sql_is_spark_s_own(command, folder, spark):
    (folder / "files").mkdir()
    pq.write_table(
        pa.table({"x": range(60), "y": [0, 0, 1, 0, 0, 0] * 5 + [1, 1, 0] * 10}), "files/t.parquet"
    )
    command(
        f"discover files --spark {spark.sparkContext.master} --target y --stages none --holdout 0 --out out"
    )
    assert spark.sql((folder / "out/features.sql").read_text()).count() == 60


def test_fit_exports_the_predictor_s_own_predictions(command, folder):
    assert "Importance" in command(f"fit {CHURN} {QUICK}").out
    command("apply out/predictor.json shop.duckdb --view predictions --contributions")
    with sqlfe.connect("shop.duckdb") as wh:
        expected = sqlfe.load_predictor("out/predictor.json").predict(wh, contributions=True)
    with duckdb.connect("shop.duckdb") as connection:
        assert connection.table("predictions").columns == expected.column_names
        computed = connection.sql((folder / "out/predictions.sql").read_text()).order("as_of, customer_id")
        probabilities = computed.to_arrow_table()["probability_true"].to_pylist()
    assert probabilities == close_to(expected["probability_true"].to_pylist())


def test_a_toml_file_describes_a_run_and_options_override_it(command, folder):
    (folder / "run.toml").write_text(
        'source = "shop.duckdb"\n[discover]\ntable = "labels"\ntarget = "churned"\ncutoff = "as_of"\n'
        "holdout = 0\nmax_features = 1\n"
        'stages = [{kind = "aggregates", candidates = 9, operators = ["Count"]}]\n'
    )
    found = command("discover run.toml --out out --max-features 2 --operators min,age --json").json
    assert (found["cutoff"], "holdout" in found["findings"]) == ("as_of", False)
    assert [feature["formula"][:4] for feature in found["features"]] == ["Min("] * 2


def test_the_new_settings_reach_the_search_from_options_and_from_a_file(command, folder, monkeypatch):
    def stop(wh, **settings):
        calls.append(settings)
        raise sqlfe.TaskError("Stopped.")

    calls = []
    monkeypatch.setattr(sqlfe, "discover", stop)
    (folder / "runs").mkdir()
    (folder / "runs/run.toml").write_text(
        'source = "../shop.duckdb"\n[discover]\ntable = "labels"\ntarget = "churned"\ncutoff = false\n'
        'entity = ["customer_id", "as_of"]\nweight = "worth"\nmax_features = "all"\n'
        'start_from = "../features.json"\ntrust = ["a.b"]\n'
    )
    command("discover runs/run.toml --out out --trust c.d", status=1)
    line = f"discover {CHURN.replace('--cutoff as_of', '--no-cutoff')} --trust a.b --trust c.d --start-from ."
    command(f"{line} --entity customer_id,as_of --weight worth --max-features all", status=1)
    assert calls == 2 * [
        {"table": "labels", "target": "churned", "cutoff": False, "entity": ["customer_id", "as_of"]}
        | {"weight": "worth", "max_features": None, "start_from": sqlfe.load("features.json")}
        | {"trust": ["a.b", "c.d"], "stages": None}
    ]


def test_a_search_starts_from_the_features_of_its_file(command, folder):
    (folder / "run.toml").write_text('source = "shop.duckdb"\n[features]\nall_tickets = "Count(tickets)"\n')
    found = command(f"discover {CHURN.replace('shop.duckdb', 'run.toml')} {QUICK} --json").json
    assert found["features"][0]["name"] == "all_tickets" and len(found["features"]) > 1


def test_a_forgotten_cutoff_is_named_with_both_options(command):
    error = command(f"discover {CHURN.replace('--cutoff as_of', '')}", status=1).err
    assert "--cutoff as_of" in error and "--no-cutoff" in error


def test_an_earlier_export_shows_what_was_overwritten(command, folder):
    (folder / "old.duckdb").write_bytes((folder / "shop.duckdb").read_bytes())
    with duckdb.connect("old.duckdb") as connection:
        connection.execute("UPDATE customers SET plan = 'free' WHERE customer_id % 3 = 0")
    printed = command(f"discover {CHURN} {QUICK} --earlier old.duckdb").out
    assert "Left out: customers.plan" in printed
    assert "out/features.json shop.duckdb --earlier old.duckdb" in (folder / "out/report.html").read_text()


def test_a_formula_s_mistake_is_shown_under_its_text(command):
    line = "define shop.duckdb --table labels --cutoff as_of --feature 'n=Count(ordrs)' --out out"
    text, carets = (each for each in command(line, status=1).err.splitlines() if each.startswith("    "))
    assert text[carets.index("^") : carets.rindex("^") + 1] == "ordrs"


def test_a_password_never_reaches_the_output(command, folder):
    url = f"postgresql://ann:s3cret@/shop?host={folder}"
    assert "s3cret" not in "".join(command(f"inspect {url}", status=1)[1:])


def test_declaring_one_time_column_or_link_leaves_the_others_inferred(command):
    declared = "--time orders.ordered_at --link tickets.customer_id=customers.customer_id"
    found = command(f"discover {CHURN} {QUICK} {declared} --json").json
    assert {table["name"]: table["time_rule"] for table in found["tables"]}["tickets"] == "opened_at < cutoff"


def test_an_unclear_time_stops_the_search_and_the_advice_works(command):
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("ALTER TABLE tickets RENAME opened_at TO alpha")
        connection.execute("ALTER TABLE tickets ADD beta TIMESTAMP")
        connection.execute("UPDATE tickets SET beta = alpha + to_days(ticket_id % 3 - 1)")
    assert "use --time," in command(f"discover {CHURN} {QUICK}", status=1).err
    assert "alpha < cutoff" in command(f"discover {CHURN} {QUICK} --time tickets.alpha --json").out


def test_each_stage_gets_the_settings_it_knows():
    options = Stages(operators=["count,Add"], windows=["7d"], depth=1, others=["trees.count=3"])
    assert options.chosen(None)([sqlfe.Aggregates(150), sqlfe.Guided(), sqlfe.Interactions(pairs=8)]) == [
        sqlfe.Aggregates(150, operators=["Count"], depth=1),
        sqlfe.Guided(operators=["Count"], windows=["7d"], depth=1),
        sqlfe.Interactions(pairs=8, operators=["Add"]),
        sqlfe.Trees(count=3),
    ]
    assert Stages().chosen(None) is None
    assert Stages(stages=["none"]).chosen([{"kind": "guided"}]) == []
    assert Stages(stages=["guided"]).chosen([{"kind": "guided", "rounds": 2}]) == [sqlfe.Guided(rounds=2)]


def test_a_setting_alone_adjusts_the_default_stages(command, monkeypatch):
    runs = []
    for kind in (sqlfe.Aggregates, sqlfe.Guided, sqlfe.Interactions):
        monkeypatch.setattr(kind, "run", lambda stage, pool: runs.append(stage))
    command(f"discover {CHURN} --holdout 0")
    command(f"discover {CHURN} --holdout 0 --windows 7d --overwrite")
    assert runs[3:] == [runs[0], replace(runs[1], windows=["7d"]), runs[2]]


def test_among_several_tables_the_root_must_be_named(command):
    assert (
        "--table. Choose from: 'customers'"
        in command("discover shop.duckdb --target churned --out out", 1).err
    )


def test_an_existing_file_is_refused_before_the_source_is_opened(command, folder):
    (folder / "out").mkdir()
    (report := folder / "out/report.html").write_text("mine")
    assert "already exists" in command(f"discover missing{CHURN}", status=1).err
    assert (listing("out"), report.read_text()) == (["report.html"], "mine")
    command(f"discover {CHURN} --stages none --overwrite")
    assert report.read_text().startswith("<!doctype html>")


def test_a_failure_while_writing_leaves_no_file(command, folder, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("sqlfe.report.html.page.page", full_disk)
    assert "No space left" in command(f"discover {CHURN} --stages none", status=1).err
    assert listing(folder) == ["features.json", "shop.duckdb"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--table lables", 1, "Did you mean 'labels'?"),
        ("--target chruned", 1, "Did you mean 'churned'?"),
        ("--cutoff customer_id", 1, "Cast it to a date"),
        ("--where churned", 1, "one"),
        ("--stages guded", 1, "Did you mean 'guided'?"),
        ("--stages trees --windows 7d", 1, "--windows applies to none"),
        ("--operators Mena", 1, "Did you mean 'Mean'?"),
        ("--windows soon", 1, "duration"),
        ("--set guided.round=2", 1, "Did you mean 'rounds'?"),
        ("--set guided.windows=3", 1, "window"),
        ("--holdout 2", 1, "holdout must be"),
        ("--memory-limit lots", 1, "emory"),
        ("--out features.json/inside", 1, "Cannot write"),
        ("--max-features few", 2, "a number, auto or all"),
        ("--no-cutoff", 2, "choose one"),
        ("postgresql://ann:secret@db/shop", 2, "ann:***@db"),
        ("--link orders", 2, "orders.customer_id=customers.id"),
        ("--time orders", 2, "TABLE.COLUMN"),
        ("--role orders.amount", 2, "NAME=VALUE"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(command, folder, options, status, message):
    outcome = command(f"discover {CHURN} {options}", status)
    assert message in outcome.err and not outcome.out
    assert listing(folder) == ["features.json", "shop.duckdb"]


def test_names_reach_the_terminal_as_text(command):
    pq.write_table(
        pa.table({samples.COLUMN: range(60), "y": [0, 0, 1, 0, 0, 0] * 5 + [1, 1, 0] * 10}), "t.parquet"
    )
    for line, status in {
        "inspect t.parquet": 0,
        "discover t.parquet --target y --stages none --out out": 0,
        "discover t.parquet --table t --target unknown --out other": 1,
    }.items():
        printed = "".join(command(line, status)[1:])
        assert r"[bold]{{ 7*7 }}\x1b[2J" in printed and "\x1b" not in printed
