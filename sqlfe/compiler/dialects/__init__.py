"""Where each engine parts from DuckDB, beyond what sqlglot translates correctly."""
