"""Every way of storing a time or a key, and every period, reads on each engine as it does on DuckDB."""

from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from msgspec.structs import replace

import sqlfe
from sqlfe.compiler.render import render
from sqlfe.features.exporting import qualified
from sqlfe.formula.context import Context
from sqlfe.schema import Conversion, Period
from sqlfe.sources.formats import spellings
from sqlfe.sources.formats.time_units import TIME_UNITS
from sqlfe.warehouse.columns import conversions, periods
from sqlfe.warehouse.columns.conversions import converted
from tests.exports.holding import holding
from tests.formulas import feature_set

NUMBERS = {
    "spreadsheet date": [45351, 25569],
    "spreadsheet time": [45351.75, 45361.125],
    "yyyymm": [202402, 196912],
    "yyyyww": [202053, 202501],
    "yyyymmdd": [20240229, 19691231],
    "yyyymmddhh": [2024031002, 1969123123],
    "yyyymmddhhmm": [202403100230, 196912312359],
    "yyyymmddhhmmss": [20240310023001, 19691231235959],
    "yyyy": [2024, 1969],
    "year": [2024, 1969],
    "epoch seconds": [1710037800, 1730597400],
    "epoch milliseconds": [1710037800123, 1730597400999],
    "epoch microseconds": [1710037800123456, 1730597400999999],
    "epoch nanoseconds": [1710037800123456789, 1730597400999999999],
    "steps": [0, 400],
}
TEXTS = {
    "ISO date": ["2024-02-29", " 2024/3/1"],
    "ISO timestamp": ["2024-03-10T02:30:00.123456", "2024/11/03 01:30:00"],
    "ISO timestamp with zone": ["2024-03-10T02:30:00Z", "2024-11-03 01:30:00+02:00"],
    "year-month": ["2024-02", "1969M12"],
    "month/year": ["02/2024", "N/A"],
    "month and year": ["Feb 2024", "december-1969"],
    "year-quarter": ["2024Q1", "1969-Q4"],
    "quarter and year": ["Q1 2024", "Q4/1969"],
    "ISO week": ["2020-W53", "2025W01"],
    "first/last day": ["2024-02-26/2024-03-03", ""],
}
PATTERNS = {
    "%d/%m/%Y": ["29/02/2024", "1/3/2024"],
    "%m/%d/%Y %H:%M": ["03/10/2024 02:30", "11/03/2024 01:30"],
    "%d %b %Y %I:%M:%S %p": ["10 Mar 2024 02:30:01 AM", "03 Nov 2024 12:30:00 PM"],
    "%d %B %y": ["10 March 69", "3 November 68"],
    "%Y-%m-%dT%H%M%S.%f": ["2024-03-10T023001.125", "2024-11-03T013000.5"],
}
KEYS = {
    "digits": [7.0, 7.5],
    "trim lower": [" Ab ", "c"],
    "upper": ["ab", "C"],
    "integer": ["-12.0", "x12"],
    "unpad": ["000", "0070"],
    "text zeros:4": [7, 12345],
}
JSON = ['{"a": {"it\'s b": 1.5}, "kind": "x"}', '{"kind": null}']
CASES = [
    (Conversion("number in text", True), ["-12.50e1", "twelve"]),
    (Conversion("time of day in text", True), ["9:30", "23:59:59.5"]),
    (Conversion("duration in text", True), ["2 days 04:00:00", "-1 days +23:00:01"]),
    (Conversion("JSON number", patterns=("a", "it's b")), JSON),
    (Conversion("JSON text", patterns=("kind",)), JSON),
    *((Conversion(name), values) for name, values in NUMBERS.items()),
    *((Conversion(name, True), values) for name, values in TEXTS.items()),
    *((Conversion(name, True, (name,)), values) for name, values in PATTERNS.items()),
    *((Conversion(conversions.KEY, False, tuple(edits.split())), values) for edits, values in KEYS.items()),
    *(
        (Conversion(conversions.PANDAS_PERIOD, False, (unit,)), [3, 650])
        for unit in ("h", "D", "W-SUN", "Q-DEC")
    ),
    (Conversion("yyyymmdd", missing=("0", "9999-12-31")), [0, 99991231]),
    (Conversion("ISO timestamp with zone", True, missing=("1900-01-01",)), ["1900-01-01 00:00:00Z"] * 2),
    (Conversion(conversions.PARTS, False, ("year", "month", "day", "hour"), tuple("ymdh")), [0, 0]),
]
PARTS = {"y": [2024, 0], "m": [3, 1], "d": [10, 1], "h": [2, 0]}


def test_the_cases_cover_every_format():
    written = {spelling.name for spelling in (*periods.WRITTEN, *spellings.TIMES) if not spelling.patterns}
    assert (NUMBERS.keys(), TEXTS.keys()) == ({count.name for count in TIME_UNITS}, written)


def test_conversions_agree(engine, cases=CASES):
    how = {f"c{n}": conversion for n, (conversion, _) in enumerate(cases)}
    stored = {name: [*values, None] for name, (_, values) in zip(how, cases, strict=True)}
    tables = {"t": pa.table({"n": [0, 1, 2], **stored, **{name: [*x, None] for name, x in PARTS.items()}})}

    def read(engine):
        with holding(engine, tables) as (run, places):
            query = converted(qualified(places["t"]), ["n", *how], how)
            return run(render(query, engine.dialect, pretty=True)).sort_by("n")

    expected, found = read(engine._replace(dialect="duckdb", on=None)), read(engine)
    for name, conversion in how.items():
        assert found[name].cast(expected[name].type).to_pylist() == expected[name].to_pylist(), conversion


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_periods_end_alike(engine, zone):
    # The servers run in New York, which had no 02:30 on this day.
    cutoffs = [datetime(2024, 3, 10, 2, 30), datetime(2024, 3, 31, 20), datetime(2024, 12, 31, 16)]
    times = [cutoff - timedelta(minutes=20 * 3**step) for cutoff in cutoffs for step in range(10)]
    kinds = {"at": pa.array(times, pa.timestamp("us", zone)), "day": [time.date() for time in times]}
    children = {f"{kind}_{period}": (kind, period) for kind in kinds for period in Period}
    wh = sqlfe.connect(
        {
            "p": pa.table({"id": [1, 2, 3], "as_of": pa.array(cutoffs, pa.timestamp("us", zone))}),
            "c": pa.table(
                {
                    "id": [n // 10 + 1 for n in range(30)],
                    **{name: kinds[k] for name, (k, _) in children.items()},
                }
            ),
        },
        relationships=[sqlfe.Relationship("p", "c", "id", "id")],
        time_columns={"c": None},
    )

    def with_periods(table):
        fields = (replace(f, period=children[f.name][1]) if f.name in children else f for f in table.fields)
        return replace(table, fields=tuple(fields), withheld=None)

    context = Context(replace(wh.schema, tables=tuple(map(with_periods, wh.schema.tables))), "p", "as_of")
    features = feature_set(context, [f"Max(c, Days({name}))" for name in children])
    assert len({tuple(column.to_pylist()) for column in features.transform(wh).columns[2:]}) > len(Period)
    outcome = engine.verify(features, wh)
    assert outcome.ok, str(outcome)
