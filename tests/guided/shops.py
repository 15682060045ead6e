"""Seeded event tables in which a test can plant its own signal."""

import duckdb
import numpy as np
import pyarrow as pa

import sqlfe

CUTOFF = np.datetime64("2024-07-01", "us")
DAY = 86_400_000_000


def events(seed, customers, each, days=720):
    rng, rows = np.random.default_rng(seed), customers * each
    return pa.table(
        {
            "customer_id": rng.integers(0, customers, rows),
            "at": CUTOFF - rng.integers(-30 * DAY, days * DAY, rows).astype("timedelta64[us]"),
            "kind": rng.choice(["order", "view", "refund", "call"], rows, p=[0.4, 0.25, 0.2, 0.15]),
            "channel": rng.choice(["web", "shop", "phone"], rows),
            "product_id": rng.integers(0, 60, rows),
            "amount": rng.gamma(2, 20, rows).round(2),
        }
    )


def planted(signal, *, seed=0, customers=3000, each=40, days=720, task="binary"):
    """A warehouse whose label follows `signal`, a SQL aggregate over a customer's earlier events."""
    rng = np.random.default_rng(seed)
    categories = np.array(list("abcdef"))
    tables = {
        "events": events(seed, customers, each, days),
        "products": pa.table({"product_id": np.arange(60), "category": categories[np.arange(60) % 6]}),
        "customers": pa.table(
            {
                "customer_id": np.arange(customers),
                "as_of": np.full(customers, CUTOFF),
                "category": rng.choice(categories, customers),
            }
        ),
    }
    connection = duckdb.connect()
    for name, table in tables.items():
        connection.register(name, table)
    truth = connection.sql(
        f"""SELECT CAST({signal} AS DOUBLE) FROM customers c
        LEFT JOIN events e ON e.customer_id = c.customer_id AND e."at" < c.as_of
        LEFT JOIN products p USING (product_id) GROUP BY c.customer_id ORDER BY c.customer_id"""
    )
    truth = truth.to_arrow_table().column(0).to_numpy()
    score = np.nan_to_num((truth - np.nanmean(truth)) / np.nanstd(truth)) + rng.normal(0, 0.8, customers)
    label = {"binary": score > 0.3, "classes": np.digitize(score, [-0.5, 0.5]), "number": score}[task]
    tables["customers"] = tables["customers"].append_column("label", pa.array(label))
    links = [
        sqlfe.Relationship("customers", "events", ["customer_id"], ["customer_id"]),
        sqlfe.Relationship("products", "events", ["product_id"], ["product_id"]),
    ]
    return sqlfe.connect(tables, relationships=links, time_columns={"events": "at"}), truth


def search(wh, **settings):
    return sqlfe.discover(wh, table="customers", target="label", cutoff="as_of", **{"holdout": 0, **settings})


def closest(features, wh, truth, first=3):
    """The highest correlation between the planted values and one of the `first` features."""
    table = features.keep(features.names[:first]).transform(wh)
    columns = [table[name].to_numpy() for name in features.names[:first] if table[name].type == pa.float64()]
    known = ~np.isnan(truth)
    return max(abs(np.corrcoef(np.nan_to_num(column[known]), truth[known])[0, 1]) for column in columns)
