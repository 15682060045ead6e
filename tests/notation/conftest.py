import duckdb
import pytest

import sqlfe
from tests import demo_shop


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The demo's warehouse, and a connection of its own to a copy."""
    path = tmp_path_factory.mktemp("shop") / "shop.duckdb"
    demo_shop.build(path).close()
    copy = path.with_name("copy.duckdb")
    copy.write_bytes(path.read_bytes())
    with sqlfe.connect(path) as wh, duckdb.connect(copy, read_only=True) as connection:
        yield wh, connection
