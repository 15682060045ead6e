"""One scan, thousands of candidates: partial totals by example and bin, and the best that they hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqlfe.computing.history import History
from sqlfe.computing.joined import JoinedRows
from sqlfe.formula.nodes import Aggregate, Node, call
from sqlfe.formula.printing import notation
from sqlfe.scoring.coarse import bin_numbers, unit_for
from sqlfe.scoring.cubes import MEAN, Cube
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.ranges import MAX, MIN, ROWS, SUM
from sqlfe.search.stages.guided.cells import cells
from sqlfe.search.stages.guided.operators import avoids
from sqlfe.search.stages.guided.proposals import PRICE_SHARE, Proposal
from sqlfe.search.stages.guided.related_tables import RelatedTable, Selection
from sqlfe.search.stages.guided.splits import RowSplit

# Each proposal is a column to bin and to keep.
PROPOSALS_PER_CUBE = 12
# A test must beat the same statistic without it, and a statistic the count, by this factor.
_EDGE = 1.05
# Neighbouring thresholds of one statistic are near-copies, and would crowd out the rest. Windows differ more.
_NEIGHBOURS, _NEIGHBOURING_WINDOWS = 1, 2
_OPERATORS = {SUM: "Sum", MEAN: "Mean", MIN: "Min", MAX: "Max"}


@dataclass(frozen=True, eq=False)
class CubeQuery:
    """A look at the `rows` of a related table that pass `where` (a `share` of them), divided by `split`."""

    related: RelatedTable
    rows: JoinedRows | History
    where: Selection
    share: float
    split: RowSplit
    measures: Sequence[Node]

    def propose(self, judges: Sequence[Residuals], banned: frozenset[str]) -> list[list[Proposal]]:
        """The best of the cube on each of several residuals."""
        route = self.related.scope.path[-1]
        covered = [x for x in self.measures if self.rows.serves(Aggregate("Min", (x,), route, self.where))]
        query = replace(self, measures=covered)
        cube = query._cube()
        return [query._best(cube, residuals, banned) if cube else [] for residuals in judges]

    def _best(self, cube: Cube, residuals: Residuals, banned: frozenset[str]) -> list[Proposal]:
        steps, owners = self.split.steps, self.rows.owners
        gains = self._gains(cube, residuals, banned)
        rows_by_bin = np.bincount(cube.bins, cube.partials[0, :, ROWS], len(self.split.arms) + 1)
        proposals: list[Proposal] = []
        taken: Counter[tuple[int, ...]] = Counter()
        most = _NEIGHBOURING_WINDOWS if self.split.is_time else _NEIGHBOURS
        for flat in np.argsort(-gains.round(4), axis=None, kind="stable"):
            position, measure, statistic = map(int, np.unravel_index(flat, gains.shape))
            if (test := steps[position].test) is None:
                break
            where = tuple(sorted((*self.where, test), key=notation))
            if gains[position, measure, statistic] < PRICE_SHARE * self.related.price(0, where):
                break
            bins = self.split.bins_of(position)
            kind = (measure, statistic, bins[0])
            formula = self._formula(measure, statistic, where)
            if formula is None or taken[kind] >= most or not avoids(formula, banned):
                continue
            taken[kind] += 1
            codes = bin_numbers(cube.values(np.array(bins), measure, statistic).astype(np.float64)[owners])
            share = self.share * rows_by_bin[bins].sum() / rows_by_bin.sum()
            price = self.related.price(measure > 0, where)
            proposals.append(Proposal(formula, price, codes, False, self.related, where, share))
            if len(proposals) == PROPOSALS_PER_CUBE:
                break
        return proposals

    def _gains(self, cube: Cube, residuals: Residuals, banned: frozenset[str]) -> np.ndarray:
        """Steps x measures x statistics, less the operand's price. 0 where something simpler does as well."""
        owners, bins = self.rows.owners, len(self.split.arms) + 1
        pairs = np.column_stack([np.bincount(owners, part, len(owners)) for part in residuals.pairs.T])
        steps = [(step.bin, step.restart, step.test is not None) for step in self.split.steps]
        steps += [(n, n == 0, n == bins - 1) for n in range(bins)]
        found = cube.gains(np.array(steps), pairs)
        if "Count" in banned:
            found[:, 0, SUM] = 0
        if "Share" in banned:
            found[:, 0, MEAN] = 0
        gains, untested = found[:-bins], found[-1]
        # A statistic that is NULL without rows can pass for their count, and brings its own noise along.
        simpler = np.zeros_like(gains) + untested
        simpler[:, 1:] += gains[:, :1].max(axis=2, keepdims=True)
        simpler[:, 0, MEAN] += gains[:, 0, SUM]
        gains[gains <= _EDGE * simpler] = 0
        gains[:, 1:] -= PRICE_SHARE * (self.related.price(1) - self.related.price(0))
        return gains

    def _formula(self, measure: int, statistic: int, where: Selection) -> Node | None:
        related = self.related
        if measure == 0:
            rows, all_rows = (related.aggregate("Count", (), tests) for tests in (where, self.where))
            if statistic == SUM:
                return rows
            return call("Share", rows, all_rows) if rows and all_rows else None
        value = self.measures[measure - 1]
        if value == related.age:
            return related.aggregate("SinceLast", (value,), where) if statistic == MIN else None
        return related.aggregate(_OPERATORS[statistic], (value,), where)

    def _cube(self) -> Cube | None:
        route = self.related.scope.path[-1]
        count = Aggregate("Count", (), route, self.where)
        wanted: list[dict[int, Aggregate]] = [{ROWS: count, SUM: count}]
        scales = [(0.0, 16.0)]
        for value in self.measures:
            is_age = value == self.related.age
            sample = self.related.sample[value].data
            known = sample[~np.isnan(sample)]
            filled = (
                count
                if len(known) == len(sample)
                else Aggregate("Count", (), route, (*self.where, call("NotNull", value)))
            )
            statistics = (MIN,) if is_age else (SUM, MIN, MAX)
            wanted.append(
                {ROWS: filled}
                | {s: Aggregate(_OPERATORS[s], (value,), route, self.where) for s in statistics}
            )
            centre = 0.0 if is_age or not len(known) else float(np.median(known))
            scales.append((centre, float(np.abs(known - centre).sum()) / (8 * len(known) or 1) or 1.0))
        found = cells(self.rows, wanted, self.split)
        if found is None or not len(found.owners):
            return None
        units = np.array([unit_for(abs(centre) + spread) for centre, spread in scales])
        partials = np.empty((len(wanted), len(found.owners), 4), np.float32)
        with np.errstate(over="ignore"):
            for measure, totals in enumerate(found.totals):
                for slot in (ROWS, SUM, MIN, MAX):
                    is_plain = slot == ROWS or units[measure] == 1 or slot not in totals
                    values = totals.get(slot, np.nan)
                    partials[measure, :, slot] = values if is_plain else values / units[measure]
        return Cube(
            found.owners, found.bins, partials, np.array(scales) / units[:, None], len(self.rows.owners)
        )
