"""The SQL that the page puts together for a choice of features, against the whole export."""

import random

import duckdb
import pytest

from sqlfe.features.exporting import Export
from sqlfe.formula.context import Context
from sqlfe.report.html.slicing import sliced
from tests.compiler import test_plans
from tests.formulas import close_to, exported, feature_set
from tests.random_formulas import random_formulas
from tests.worlds import random_world


def sql_of(slices, features):
    """What the page's script puts together."""
    kept = {piece for feature in features for piece in slices.needs[feature]}
    return "".join(text for piece, text in slices.fragments if piece in kept)


def slices_of(features, dialect="duckdb"):
    query = Export(features.context, features.formulas, dialect).unchecked()
    return sliced(query, len(features), dialect, {table.name for table in features.context.schema.tables})


@pytest.mark.parametrize("plan", ["joins", *test_plans.PLANS])
@pytest.mark.parametrize("seed", range(4))
def test_any_choice_gives_just_its_columns_with_the_same_values(seed, plan):
    if plan == "joins":
        world = random_world(seed)
        features = feature_set(world.context, random_formulas(world, seed))
    else:
        world, formulas, _ = test_plans.solved(seed)
        features = test_plans.planned(world.context, formulas, plan)
    rng = random.Random(seed)
    whole, slices = exported(features, world.tables).sort_by("row"), slices_of(features)
    own = whole.column_names[: -len(features)]
    with duckdb.connect(config={"threads": 1}) as connection:
        for name, table in world.tables.items():
            connection.register(name, table)
        for size in (1, 1, 3):
            chosen = sorted(rng.sample(range(len(features)), size))
            names = [features.names[position] for position in chosen]
            result = connection.sql(sql_of(slices, chosen)).to_arrow_table().sort_by("row")
            assert result.column_names == own + names
            assert [result[n].to_pylist() for n in names] == [close_to(whole[n].to_pylist()) for n in names]


@pytest.mark.parametrize("seed", range(3))
def test_a_choice_runs_on_postgres(postgres, seed):
    from sqlfe.engines.postgres import postgres_target

    world = random_world(seed)
    features = feature_set(world.context, random_formulas(world, seed))
    whole, slices = exported(features, world.tables).sort_by("row"), slices_of(features, "postgres")
    with (
        pytest.importorskip("psycopg").connect(postgres) as connection,
        postgres_target(connection) as target,
    ):
        for name, table in world.tables.items():
            connection.execute(f'ALTER TABLE {target.upload(table.to_reader())} RENAME TO "{name}"')
        for position, name in enumerate(features.names):
            found = connection.execute(
                f'SELECT * FROM ({sql_of(slices, [position])}) AS chosen ORDER BY "row"'
            )
            assert [column.name for column in found.description] == [
                *whole.column_names[: -len(features)],
                name,
            ]
            assert [row[-1] for row in found] == close_to(whole[name].to_pylist())


def test_the_root_s_columns_stay_where_they_are_listed(shop):
    features = feature_set(Context(shop.schema, "labels", "as_of", later=("churned",)), ["customers.plan"])
    assert sql_of(slices_of(features), [0]) in features.to_sql()


def test_a_choice_reads_only_what_it_needs(churn):
    slices = slices_of(churn)
    for position, name in enumerate(churn.names):
        sql = sql_of(slices, [position])
        read = {table for table in ("orders", "tickets", "sessions") if f" {table}." in sql}
        assert read <= set(churn.reads(name))
    assert sql_of(slices, range(len(churn))) in churn.to_sql()
