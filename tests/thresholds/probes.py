"""A look inside a search, on tables made of arrays."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd

import sqlfe
from sqlfe.formula.nodes import Column
from sqlfe.formula.operator import Kind
from sqlfe.search.task.labels import Labelled

NOW = pd.Timestamp("2024-01-01")
NEVER = 10**12


def day(days):
    return NOW + pd.to_timedelta(np.asarray(days), unit="D")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def numbers(count, rows, seed=1):
    return {f"x{n}": x for n, x in enumerate(normal(count, rows, seed=seed))}


def categories(count, rows, values=3, seed=2):
    codes = np.random.default_rng(seed).integers(0, values, (count, rows))
    return {f"c{n}": np.char.add("v", column.astype(str)) for n, column in enumerate(codes)}


def related(people, each, **columns):
    """So many rows for `each` of the people, from the 400 days before NOW."""
    ages = np.random.default_rng(3).uniform(1, 400, people * each)
    return pd.DataFrame({"id": np.repeat(range(people), each), "at": day(-ages), **columns})


def searched(y, own=None, *, days=0, facts=None, roles=None, tables=None, **settings):
    """A search on people with the labels `y`, their `own` columns, looked-up `facts` and related `tables`."""
    people = pd.DataFrame({"id": range(len(y)), "y": y, **(own or {})})
    if days is not None:
        people["as_of"] = day(np.zeros(len(y)) + days)
    tables = {
        name: rows if days is not None else rows.drop(columns="at") for name, rows in (tables or {}).items()
    }
    links = [sqlfe.Relationship("people", name, "id", "id") for name in tables]
    times = {name: "at" for name in tables if days is not None}
    if facts:
        tables["facts"], times["facts"] = pd.DataFrame({"id": people.id, **facts}), None
        links.append(sqlfe.Relationship("facts", "people", "id", "id"))
    wh = sqlfe.connect({"people": people, **tables}, relationships=links, time_columns=times, roles=roles)
    question = {"cutoff": None if days is None else "as_of", "holdout": 0, "trust": list(tables)}
    return sqlfe.discover(wh, table="people", target="y", **question | settings)


def inside(work, y, own=None, *, after=(), **data):
    """What `work` makes of the pool, `after` these stages."""
    found = []
    probe = SimpleNamespace(run=lambda pool: found.append(work(pool)))
    searched(y, own, stages=[*after, probe], max_features=0, **data)
    return found[0]


class Offering:
    """A stage whose candidates are the columns of the root's lookups, or what `built` makes of them."""

    def __init__(self, built=lambda column: column):
        self._built = built

    def run(self, pool):
        prices = dict.fromkeys(map(self._built, pool.task.root().looked_up), pool.task.base_price)
        return pool.scored(prices, "offered", informative_only=False)


def crowded(pool, count, stage):
    """`pool` with so many more entries like its first, of which no two are alike."""
    entry, random = next(iter(pool.entries.values())), np.random.default_rng(0)
    formulas = (Column(f"{stage}{n}", Kind.NUMBER) for n in range(count))
    more = {
        f: replace(entry, formula=f, stage=stage, codes=random.permutation(entry.codes)) for f in formulas
    }
    return replace(pool, entries={**pool.entries, **more})


def labelled(y, times=None, entities=None, classes=()):
    """Labels with no warehouse behind them."""
    examples = SimpleNamespace(context=SimpleNamespace(horizon_seconds=None), take=lambda rows: examples)
    return Labelled(examples, np.asarray(y), classes, times, entities)


def calls(monkeypatch, owner, name):
    """A list that fills with the arguments of each call."""
    seen, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: seen.append(args) or function(*args, **more))
    return seen
