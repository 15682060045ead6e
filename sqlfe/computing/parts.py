"""Aggregates over more related rows than memory holds: count the rows, and take the requests in parts."""

import mmap
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.syntax import column, fill, literal
from sqlfe.computing.codes import with_codes
from sqlfe.computing.examples import ROW
from sqlfe.computing.history import History
from sqlfe.computing.jobs import AggregateJob, room, widths_of
from sqlfe.computing.joined import JoinedRows
from sqlfe.computing.requests import ENTITY, OWNER, Path, Requests
from sqlfe.computing.slices import SLICE, one_slice, sliced
from sqlfe.computing.totals import totals
from sqlfe.engines.base import spilling
from sqlfe.formula.nodes import Node
from sqlfe.plan import needs

# Larger parts are no faster.
_MOST_CELLS = 200_000_000
# For fewer parts, scanning a table for each is cheaper than sorting it once.
_SLICE_FROM = 5


class Results:
    """Aggregates for every example, in a file that has no name. It holds a batch for each part."""

    def __init__(self, job: AggregateJob) -> None:
        requests, aggregates = job.requests, job.aggregates
        engine = requests.examples.wh.engine
        self.aggregates = aggregates
        self._starts = [0]
        self._places = np.arange(len(requests.examples), dtype=np.int32)
        parts: Iterator[JoinedRows | History] = (job.prepare() for _ in range(1))
        if not job.is_one_part:
            owners = _in_order_of_entities(requests)
            self._places[owners] = np.arange(len(owners))
            self._places, parts = self._places[requests.owners], _parts(job, owners)
        with spilling(), engine.scratch():
            self._file = TemporaryFile(dir=engine.spill_folder)  # noqa: SIM115
            writer = None
            for joined in parts:
                found = dict(totals(joined, aggregates, lambda formula, array: (formula, array)))
                batch = pa.record_batch({str(n): found[formula] for n, formula in enumerate(aggregates)})
                writer = writer or pa.ipc.new_file(self._file, batch.schema)
                writer.write_batch(batch)
                self._starts.append(self._starts[-1] + len(batch))
                joined.release()
            assert writer
            writer.close()
            self._file.flush()
        requests.release()

    def take(self, examples: slice, aggregates: Sequence[Node]) -> dict[Node, pa.Array]:
        """Some of the aggregates, for a run of examples."""
        # Mapping the file afresh lets go of the pages that were read before.
        reader = pa.ipc.open_file(pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)))
        wanted, back = np.unique(self._places[examples], return_inverse=True)
        shares = np.split(wanted, np.searchsorted(wanted, self._starts[1:-1]))
        pieces = [
            (reader.get_batch(part), pa.array(share - self._starts[part]))
            for part, share in enumerate(shares)
            if len(share)
        ]
        return {
            formula: pa.concat_arrays([batch.column(n).take(rows) for batch, rows in pieces]).take(back)
            for n, formula in enumerate(self.aggregates)
            if formula in aggregates
        }

    def close(self) -> None:
        self._file.close()


def _in_order_of_entities(requests: Requests) -> np.ndarray:
    return requests.distinct[np.argsort(requests.entities[requests.distinct], kind="stable")]


def _parts(job: AggregateJob, owners: np.ndarray) -> Iterator[JoinedRows | History]:
    """The related rows of each run of `owners`, who are numbered from 0 within it."""
    requests, values = job.requests, job.values
    examples, widths = requests.examples, widths_of(requests.route, values)
    most, width = min(_MOST_CELLS, room(examples.wh)), max(widths.values())

    def weighed(rows: Callable[[Path], np.ndarray]) -> np.ndarray:
        return np.sum([rows(path) * each for path, each in widths.items()], axis=0)[owners]

    # The requests of one entity share their rows, so a slice counts those once. A join counts them each time.
    cells, each = weighed(requests.entity_rows), job.request_cells
    firsts = np.flatnonzero(np.diff(requests.entities[owners], prepend=-1))
    reads_once = job.reads_once
    repeats = np.diff(firsts, append=len(owners)) if reads_once else 1
    slices = [*firsts[_runs(cells[firsts] + each * repeats, most)], len(owners)]
    weights = (weighed(requests.rows) if requests.route[-1].days and not reads_once else cells) + each
    starts = slices[:-1]
    if not reads_once:
        starts = [start + cut for start, end in pairwise(slices) for cut in _runs(weights[start:end], most)]
    slice_of = np.repeat(np.arange(len(slices) - 1, dtype=np.int32), np.diff(slices))
    numbered = _numbered(requests, owners, slice_of)
    joined = (weights[firsts] if reads_once else weights).sum() // width
    coded = with_codes(examples, requests.route, values, joined)
    tables = sliced(coded, requests, numbered, values, most // width) if len(starts) >= _SLICE_FROM else {}
    for start, end in pairwise([*starts, len(owners)]):
        compiler = coded.another({t: one_slice(s, slice_of[start]) for t, s in tables.items()})
        asking, own = _run_of(numbered, requests.given, start, end), np.arange(end - start, dtype=np.int32)
        if job.merge:
            yield History.of(requests, compiler, asking, values, own, fits=weights[start] <= most)
            continue
        # A request that no part can hold is stored as narrowly as may be, since its rows go to disk.
        stored = needs.inputs(values) if weights[start] > most else values
        names = {f"v{position}": value for position, value in enumerate(stored)}
        query = compiler.related(requests.route, asking, OWNER, requests.given, names, requests.last)
        yield JoinedRows.of(examples, query, names, own)


def _runs(weights: np.ndarray, most: int) -> list[int]:
    """Where to cut so that each run weighs at most `most`, or is a single item.

    >>> _runs(np.array([2, 3, 9, 1, 1]), 5)
    [0, 2, 3]
    """
    before = np.concatenate([[0], np.cumsum(weights)])
    starts = [0]
    while starts[-1] < len(weights):
        end = int(np.searchsorted(before, before[starts[-1]] + most, side="right")) - 1
        starts.append(max(end, starts[-1] + 1))
    return starts[:-1]


def _numbered(requests: Requests, owners: np.ndarray, slice_of: np.ndarray) -> exp.Table:
    """The requests of `owners`, each with its SLICE and its place among them."""
    engine = requests.examples.wh.engine
    places = pa.table({ROW: owners, "place": np.arange(len(owners), dtype=np.int32), SLICE: slice_of})
    query = fill(
        "SELECT $given, place, $slice FROM $requests JOIN $places ON $left = $right",
        given=[column(name) for name in (ENTITY, *requests.given.values())],
        slice=column(SLICE),
        requests=requests.stored,
        places=engine.store(places),
        left=column(ROW, "requests"),
        right=column(ROW, "places"),
    )
    return engine.store(query, grouped_by="place")


def _run_of(numbered: exp.Table, given: Mapping[Node, str], start: int, end: int) -> exp.Select:
    return fill(
        "SELECT $given, place - $start AS __owner FROM $requests WHERE place >= $start AND place < $end",
        given=[column(name) for name in (ENTITY, *given.values())],
        requests=numbered,
        start=literal(start),
        end=literal(end),
    )
