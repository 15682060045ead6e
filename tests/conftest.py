from tests.servers import dbt, postgres, spark, trino, trino_url  # noqa: F401

pytest_plugins = ["tests.pace", "tests.switching"]
