import duckdb
import pytest

import sqlfe
from sqlfe import demo
from tests import demo_shop
from tests.report import samples


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    with demo_shop.build(tmp_path_factory.mktemp("shop") / "shop.duckdb") as wh:
        yield wh


@pytest.fixture(scope="package")
def churn(shop):
    return sqlfe.discover(shop, **demo.QUESTION, stages=[sqlfe.Aggregates(150)], max_features=24)


@pytest.fixture(scope="package")
def hostile():
    with samples.hostile_warehouse() as wh:
        yield samples.hostile_features(wh), wh


@pytest.fixture(scope="package")
def lake(shop, tmp_path_factory):
    """The shop as a folder of Parquet files."""
    folder = tmp_path_factory.mktemp("a lake")
    with duckdb.connect(shop.configuration.source, read_only=True) as connection:
        for name in shop.tables:
            connection.table(name).to_parquet(str(folder / f"{name}.parquet"))
    with sqlfe.connect(folder) as wh:
        yield wh
