"""Databases as sources: a DuckDB file is attached, and the others are copied through their drivers."""
