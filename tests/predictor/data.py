"""Small seeded tables with a known signal."""

import numpy as np
import pyarrow as pa

import sqlfe

ODD = 'it\'s ${a} \\ "b"'


def with_gaps(values, random, share=0.1):
    return pa.array(values, mask=random.random(len(values)) < share)


def people(rows=1500, seed=0):
    """`kind` (three classes), `flag` and `amount` each depend on `age` and `city` together."""
    random = np.random.default_rng(seed)
    age = with_gaps(random.uniform(0, 100, rows).round(1), random)
    city = with_gaps(random.choice(["oslo", "rome", "lima", ODD], rows), random)
    height = random.normal(170, 10, rows)
    is_old = age.fill_null(100).to_numpy() > 50
    is_warm = np.isin(city.fill_null("rome").to_numpy(zero_copy_only=False), ["rome", "lima"])
    signal = 2 * (is_old & is_warm) + (~is_old & (height > 170)) + 0.5 * is_warm + random.normal(0, 0.4, rows)
    inputs = {"age": age, "city": city, "height": height, "noise": random.random(rows)}
    targets = {"kind": np.array(["low", "mid", "top"])[np.digitize(signal, [0.5, 1.7])], "flag": signal > 1}
    return pa.table(inputs), {**targets, "amount": signal}


def strangers():
    """Rows with values that no training row has."""
    return pa.table(
        {
            "age": [None, -1e9, 1e9, float("nan"), 50.0],
            "city": ["kyiv", None, "", "oslo", ODD],
            "height": [None, 170.0, float("inf"), 0.0, 1e99],
            "noise": [None, 0.5, 0.5, 0.5, 0.5],
        }
    )


def warehouse(rows):
    return sqlfe.connect({"people": rows}, relationships=[], time_columns={})


def labelled(target, **options):
    inputs, targets = people(**options)
    return inputs.append_column(target, pa.array(targets[target]))


def shop(seed=0, customers=120, months=6):
    """Monthly labels that follow a customer's own hidden leaning and their refunds of the last month."""
    random = np.random.default_rng(seed)
    start, day = np.datetime64("2024-01-01"), np.timedelta64(1, "D")
    owner = random.integers(0, customers, customers * months * 3)
    when = start + random.integers(0, 30 * months, len(owner)) * day
    is_refund = random.random(len(owner)) < 0.25
    who, month = np.divmod(np.arange(customers * months), months)
    as_of = start + 30 * (month + 1) * day
    recent = (owner == who[:, None]) & (when < as_of[:, None]) & (when >= as_of[:, None] - 30 * day)
    risk = 2 * (recent & is_refund).any(axis=1) + random.normal(0, 1.5, customers)[who]
    tables = {
        "customers": {"customer_id": np.arange(customers), "plan": random.choice(["a", "b"], customers)},
        "orders": {"customer_id": owner, "placed": when, "kind": np.where(is_refund, "refund", "sale")},
        "labels": {
            "customer_id": who,
            "as_of": as_of,
            "tenure": month,
            "churned": (risk + random.normal(0, 0.7, len(who)) > 1).astype(int),
        },
    }
    return {name: pa.table(columns) for name, columns in tables.items()}


def shop_warehouse(tables, history=False):
    links = [
        sqlfe.Relationship("customers", child, "customer_id", "customer_id") for child in ("orders", "labels")
    ]
    times = {"orders": "placed"} | ({"labels": "as_of"} if history else {})
    return sqlfe.connect(tables, relationships=links, time_columns=times)
