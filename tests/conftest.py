from tests.servers import dbt, postgres, spark  # noqa: F401
