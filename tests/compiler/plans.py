"""Ways to make a run, an export or the search follow one plan."""

from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

import sqlfe
from sqlfe.compiler import syntax
from sqlfe.compiler.query import Compiler
from sqlfe.computing.examples import POSITION, Examples
from sqlfe.formula.context import Context
from sqlfe.plan import needs, steps
from sqlfe.plan.availability import Clock
from sqlfe.schema import Schema
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.task.costs import Costs
from tests.formulas import close_to, feature_set
from tests.interpreter import interpret
from tests.random_formulas import random_histories
from tests.worlds import random_world

START, DAY = datetime(2024, 1, 1), timedelta(days=1)
# Cutoffs for each key, as the planner is told.
PLANS = {"tiles": steps.MOST_FRAMED, "running": steps.MOST_FRAMED + 1}


def planned(context, formulas, plan):
    """A feature set whose exports follow `plan` wherever they can."""
    names = {steps.shape_name(route) for route in needs.by_route(needs.inputs(formulas))}
    return feature_set(replace(context, cutoffs_each=tuple((name, PLANS[plan]) for name in names)), formulas)


def follow(plan, monkeypatch):
    """Make runs follow `plan` wherever they can."""
    monkeypatch.setattr(steps, "MANY_CUTOFFS", 0)
    monkeypatch.setattr(steps, "MANY_JOINED", 0)
    monkeypatch.setattr(steps, "MOST_FRAMED", 1000 if plan == "tiles" else 0)


@contextmanager
def evaluating(wh, context, once):
    """The search's evaluator of all root rows, which keeps the rows of some routes `once`."""
    with wh.engine.scratch():
        numbered = {POSITION: syntax.column("row")}
        root = wh.engine.store(syntax.select(numbered, wh.source(context.root), first=[syntax.star()]))
        examples = Examples(
            wh, Compiler(context, wh.source, wh.engine.dialect), root, np.arange(wh.rows(context.root))
        )
        yield Evaluator(examples, costs=Costs(context, kept_once=frozenset(once)))


def scanned(wh, context, formulas):
    """The values that the search finds, if it keeps all dated rows once."""
    routes = needs.by_route(needs.inputs(formulas))
    once = [route for route in routes if Clock.of(context, route[-1])]
    with evaluating(wh, context, once) as evaluator:
        for route in once:
            evaluator.prepare((route,), needs.row_values(routes[route]))
        return [values.arrow().to_pylist() for values in evaluator.values(formulas).values()]


@cache
def solved(seed):
    """A world whose keys have several cutoffs, aggregates over its histories, and their values."""
    for attempt in range(1000 * seed, 1000 * seed + 1000):
        world = random_world(attempt, rows=12, repeated=True)
        if formulas := random_histories(world, seed):
            return world, formulas, list(map(close_to, interpret(formulas, world.context, world.tables)))
    raise AssertionError("no world has a history")


@cache
def awkward():
    """Rows on cutoffs and on the edges of windows, gaps, a huge value early, and a large steady one."""
    sales = [(1, 0, 1e18), (1, 0.5, -3e17), *((1, day, 0.1 * day) for day in (7, 7, 8, 14, 14.5, 15, 60, 61))]
    sales += [(2, day, 1e6 + 0.1) for day in range(30)] + [(3, day, 1e6 + day % 3) for day in range(0, 70, 2)]
    asked = [(shop, day) for shop in (1, 2, 3, 4) for day in (0, 7, 14, 14, 15, 21, 35, 63, 400)]
    tables = {
        "sales": [{"shop": shop, "at": START + day * DAY, "x": x} for shop, day, x in sales],
        "labels": [
            {"row": row, "shop": shop, "at": START + day * DAY, "y": row % 3 / 2}
            for row, (shop, day) in enumerate(asked)
        ],
        "shops": [{"shop": shop} for shop in (1, 2, 3, 4)],
    }
    tables = {name: pa.Table.from_pylist(rows) for name, rows in tables.items()}
    links = [sqlfe.Relationship("shops", child, "shop", "shop") for child in ("sales", "labels")]
    wh = sqlfe.connect(tables, relationships=links, time_columns={"sales": "at", "labels": "at"}, threads=1)
    direct = sqlfe.Relationship("labels", "sales", "shop", "shop")
    return wh, Context(Schema(wh.schema.tables, (direct,)), "labels", "at", "y", 7 * 86_400), tables
