"""Totals of overlapping ranges, and the cubes that are made of them."""

import numpy as np
import pytest
from msgspec.structs import replace

from sqlfe.computing.ranges import Ranges
from sqlfe.formula.nodes import Column, Cutoff, call
from sqlfe.formula.operator import Kind
from sqlfe.plan.merging import Merge
from sqlfe.scoring.ranges import MIN, ROWS, SUM, range_totals
from sqlfe.search.stages.guided import splits
from sqlfe.search.stages.guided.cells import cells
from tests.compiler.plans import awkward, evaluating
from tests.formulas import parse


@pytest.mark.parametrize("seed", range(20))
def test_range_totals_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    x, y, bins = rng.normal(size=60), rng.normal(size=60), rng.integers(0, 3, 60).astype(np.uint8)
    x[rng.random(60) < 0.2] = np.nan
    ends = np.sort(rng.integers(0, 61, 25))
    starts = np.minimum(np.sort(rng.integers(0, rng.integers(1, 61), 25)), ends)
    cubes, ranges = range_totals(starts, ends, x, bins, 3), Ranges(starts, ends)
    for number in range(3):
        own = np.where(bins == number, x, np.nan)
        merges = np.transpose([ranges.totals(merge, own, y) for merge in Merge])
        for start, end, cube, found in zip(starts, ends, cubes, merges, strict=True):
            rows = [row for row in range(start, end) if not np.isnan(own[row])]
            a, b = x[rows], y[rows]
            totals = [len(a), a.sum(), a.min(initial=np.inf), a.max(initial=-np.inf)]
            assert cube[number] == pytest.approx(totals)
            expected = [*totals, (a - a.mean()) @ (b - b.mean())] if rows else [0, 0, np.nan, np.nan, 0]
            assert found == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("at_hand", [0, 1_000])
def test_cubes_of_a_history_equal_those_of_a_join_in_sql_and_on_arrays(at_hand, monkeypatch):
    monkeypatch.setattr("sqlfe.search.stages.guided.cells._ROWS_AT_HAND", at_hand)
    wh, context, _ = awkward()
    count, least = (parse(text, context) for text in ("Count(sales, where=[Above(x, 0)])", "Min(sales, x)"))
    least = replace(least, where=count.where)
    wanted = [{ROWS: count}, {ROWS: count, MIN: least, SUM: replace(least, op="Sum")}]
    age = call("Age", Column("at", Kind.TIME), Cutoff())
    windows = splits.ladder([call("Within", age, days) for days in (1, 7, 30)])
    sizes = splits.choices([call("AtMost", least.args[0], 1), call("Above", least.args[0], 1e6)])
    with evaluating(wh, context, once=[]) as joining, evaluating(wh, context, once=[count.route]) as scanning:
        held = [each.prepare((count.route,), [age, *least.args]) for each in (joining, scanning)]
        for split in (windows, sizes):
            joined, scanned = (by_cell(cells(rows, wanted, split)) for rows in held)
            assert len(joined) > 20
            assert scanned == {cell: pytest.approx(totals) for cell, totals in joined.items()}


def by_cell(found):
    totals = zip(*(totals[slot] for totals in found.totals for slot in sorted(totals)), strict=True)
    return dict(zip(zip(found.owners, found.bins, strict=True), totals, strict=True))
