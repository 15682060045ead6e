import pytest

import sqlfe
from sqlfe import demo
from tests.report import samples


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    with demo.build(tmp_path_factory.mktemp("shop") / "shop.duckdb") as wh:
        yield wh


@pytest.fixture(scope="package")
def churn(shop):
    return sqlfe.discover(shop, **demo.QUESTION, stages=[sqlfe.Aggregates(150)])


@pytest.fixture(scope="package")
def hostile():
    with samples.hostile_warehouse() as wh:
        yield samples.hostile_features(wh), wh
