"""Synthetic warehouses of any size and of awkward shapes, written to Parquet by DuckDB.

Each customer has a hidden taste for refunds and a hidden level of spending. Both show in the events,
and both move the label. Every value is a hash of its row number, so the data never changes.
"""

from dataclasses import dataclass
from pathlib import Path

import duckdb


@dataclass(frozen=True)
class Shape:
    """`whale_share` of the events belong to one customer. With `stores`, each customer looks one up,
    and each event names one. With `own_cutoffs`, no two customers share a cutoff."""

    customers: int
    events: int
    cutoffs: int = 1
    whale_share: float = 0
    products: int = 50
    stores: int = 0
    own_cutoffs: bool = False


_MACROS = """
    CREATE MACRO uniform(n, salt) AS (hash(n * 64 + salt) >> 11) / 9007199254740992;
    CREATE MACRO taste(customer) AS uniform(customer, 1);
    CREATE MACRO spending(customer) AS uniform(customer, 2);
"""
_CUSTOMERS = """
    SELECT n AS customer_id, ['north', 'south', 'east', 'west'][1 + CAST(hash(n) % 4 AS INTEGER)] AS region,
        CAST(18 + 60 * uniform(n, 3) AS INTEGER) AS age {store}
    FROM range({customers}) AS t(n)
"""
_LABELS = """
    SELECT customer AS customer_id,
        TIMESTAMP '2024-12-01' - TO_SECONDS(86400 * step + {own_cutoffs} * customer) AS as_of,
        uniform(customer * {cutoffs} + step, 4)
            < 1 / (1 + EXP(1 - 4 * (taste(customer) - 0.5) + 2 * (spending(customer) - 0.5))) AS churned
    FROM range({customers}) AS c(customer), range({cutoffs}) AS s(step)
"""
_EVENTS = """
    SELECT customer AS customer_id,
        TIMESTAMP '2023-01-01' + TO_SECONDS(CAST(730 * 86400 * (n / {events}) AS BIGINT)) AS happened_at,
        CASE WHEN uniform(n, 5) < 0.3 * taste(customer) THEN 'refund'
            ELSE ['view', 'cart', 'order'][1 + CAST(hash(n * 64 + 6) % 3 AS INTEGER)] END AS kind,
        ['web', 'app', 'shop'][1 + CAST(hash(n * 64 + 7) % 3 AS INTEGER)] AS channel,
        'p' || hash(n * 64 + 8) % {products} AS product,
        ROUND(-LN(1 - uniform(n, 9)) * (30 + 40 * spending(customer)), 2) AS amount,
        CAST(1 + hash(n * 64 + 10) % 5 AS INTEGER) AS quantity {store}
    FROM (
        SELECT n, CASE WHEN uniform(n, 11) < {whale_share} THEN 0
            ELSE CAST(hash(n * 64 + 12) % {customers} AS BIGINT) END AS customer
        FROM range({events}) AS t(n)
    )
"""


def write(shape: Shape, folder: Path) -> Path:
    """The folder of this shape's tables. Those that are already there are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"customers": _CUSTOMERS, "labels": _LABELS, "events": _EVENTS}
    store = f", n % {shape.stores} AS store_id" if shape.stores else ""
    if shape.stores:
        tables["stores"] = "SELECT n AS store_id, 100 + n AS floor_area FROM range({stores}) AS t(n)"
    settings = {**vars(shape), "own_cutoffs": int(shape.own_cutoffs), "store": store}
    with duckdb.connect(config={"memory_limit": "2GB"}) as connection:
        connection.execute(_MACROS).fetchall()
        for name, query in tables.items():
            if not (path := folder / f"{name}.parquet").exists():
                draft = folder / f".{name}"
                connection.sql(query.format(**settings)).write_parquet(str(draft))
                draft.rename(path)
    return folder
