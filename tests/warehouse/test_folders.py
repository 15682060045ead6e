import gzip
import io
import json
import uuid
from datetime import date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather, orc

import sqlfe
from sqlfe.sources.files import filesystem
from tests.servers import require_module
from tests.warehouse.support import read, read_afresh

ORDERS, PEOPLE = pa.table({"order_id": [1, 2], "amount": [1.5, 2]}), pa.table({"who": [7], "age": [30]})
UUID = uuid.UUID(int=2**127 + 10**20)


def encoded(name, rows):
    if isinstance(rows, str):
        data = rows.encode()
    elif ".csv" in name or ".txt" in name:
        lines = [rows.column_names, *(row.values() for row in rows.to_pylist())]
        data = "".join(",".join(map(str, line)) + "\n" for line in lines).encode()
    elif ".json" in name:
        data = "".join(json.dumps(row) + "\n" for row in rows.to_pylist()).encode()
    else:
        write = (
            orc.write_table
            if ".orc" in name
            else feather.write_feather
            if ".arrow" in name
            else pq.write_table
        )
        write(rows, buffer := io.BytesIO())
        data = buffer.getvalue()
    return gzip.compress(data) if name.endswith(".gz") else data


def lay_out(folder, contents):
    for name, rows in (contents if isinstance(contents, dict) else dict.fromkeys(contents, ORDERS)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(name, rows))
    return folder


def counts(source, **options):
    wh = sqlfe.connect(source, **options)
    return {table: wh.rows(table) for table in wh.tables}


def is_exported_whole(wh, table):
    """An export reads by patterns, whose order is the file system's."""
    ours, theirs = (
        sorted(map(str, zip(*how(wh, table).values(), strict=True))) for how in (read, read_afresh)
    )
    return ours == theirs


def said(wh, topic=None):
    return " ".join(f"{note.table} {note.text}" for note in wh.notes if topic in (None, note.topic))


PARTS = {
    "Spark": f"part-0000{{}}-{UUID}-c000.snappy.parquet",
    "Hive": "00000{}_0",
    "Redshift": "000{}_part_00.csv.gz",
    "BigQuery": "00000000000{}.json",
    "Snowflake": "data_0_{}_0.csv.gz",
    "Athena": f"20240314_120000_0000{{}}_abcde_{UUID}",
    "ORC": "part-{}.orc",
    "Arrow": "day={}/rows.arrow",
    "by date": "2024/03/1{}/rows.jsonl.gz",
}


@pytest.mark.parametrize("writer", PARTS)
def test_parts_are_one_table(tmp_path, writer):
    lay_out(tmp_path / "orders", [PARTS[writer].format(n) for n in range(3)])
    for source in (tmp_path, tmp_path / "orders", {"orders": tmp_path / "orders"}):
        wh = sqlfe.connect(source)
        assert (wh.tables, read(wh, "orders")["amount"]) == (["orders"], [1.5, 2] * 3)
    assert writer in ("ORC", "Arrow") or is_exported_whole(wh, "orders")


@pytest.mark.parametrize(
    ("orders", "people"),
    [
        ("orders_00000000000{}.csv", "people_000000000000.csv"),
        ("orders000{}_part_00.parquet", "people0000_part_00.parquet"),
        ("shop/orders/part-{}.parquet", "shop/people/part-0.parquet"),
        ("day={}/orders.csv", "day=0/people.csv"),
        ("day={}/orders/part-0.parquet", "day=0/people/part-0.parquet"),
    ],
)
def test_tables_that_share_a_folder_stay_apart(tmp_path, orders, people):
    lay_out(tmp_path, {orders.format(0): ORDERS, orders.format(1): ORDERS, people: PEOPLE})
    wh = sqlfe.connect(tmp_path)
    assert counts(tmp_path) == {"orders": 4, "people": 1}
    for table in wh.tables:
        assert is_exported_whole(wh, table)


def test_numbered_files_are_parts_only_if_their_columns_agree(tmp_path):
    assert counts(lay_out(tmp_path / "a", ["data1.csv", "data2.csv"])) == {"a": 4}
    assert counts(lay_out(tmp_path / "b", {"part1.csv": ORDERS, "2.csv": PEOPLE})) == {"part1": 2, "2": 1}
    assert counts(lay_out(tmp_path / "c", ["sales_2023.csv", "sales_2024.csv"])) == {
        "sales_2023": 2,
        "sales_2024": 2,
    }
    near = (
        pa.table({"order_id": [1], "amount": [1], "a": [1]}),
        pa.table({"order_id": [1], "amount": [1], "b": [1]}),
    )
    assert counts(lay_out(tmp_path / "d", {"raw/x.csv": near[0], "raw/y.csv": near[1]})) == {"x": 1, "y": 1}


def test_a_dated_copy_is_not_added_to_the_table_beside_it(tmp_path):
    lay_out(tmp_path, ["orders.csv", "2023/orders.csv", "people.parquet/part-0.parquet"])
    assert counts(tmp_path) == {"2023": 2, "orders": 2, "people": 2}
    assert counts(tmp_path / "people.parquet") == counts(tmp_path, tables=["people.parquet"]) == {"people": 2}


UNFINISHED = [
    "_temporary/0/part-9.parquet",
    ".spark-staging-1/part-9.parquet",
    "part-9.parquet.tmp",
    "part-9.parquet._COPYING_",
    "part-00009-tid-55-x.parquet",
]


@pytest.mark.parametrize("name", UNFINISHED)
def test_unfinished_output_is_left_out_and_named(tmp_path, name):
    lay_out(tmp_path / "t", {"part-0.parquet": ORDERS, name: ORDERS, "_started_55": "", "_SUCCESS": ""})
    for source in (tmp_path, {"t": f"{tmp_path}/t/**/*"}):
        wh = sqlfe.connect(source)
        assert read(wh, "t") == read_afresh(wh, "t") == ORDERS.to_pydict()
        assert name.partition("/")[0] in said(wh)


def test_partitions_are_typed_and_start_below_the_source(tmp_path):
    steps = ["n=1/day=2024-03-14/zip=007/at=a%2Fb", "n=__HIVE_DEFAULT_PARTITION__/day=2024-03-15/zip=8/at="]
    root = lay_out(tmp_path / "amount=9/k=1", {f"t/{step}/part-0.parquet": ORDERS[:1] for step in steps})
    for source in (root, f"{root}/t/**/*.parquet"):
        wh = sqlfe.connect(source)
        assert is_exported_whole(wh, "t")
        assert read(wh, "t") == {
            "order_id": [1, 1],
            "amount": [1.5, 1.5],
            "n": [1, None],
            "day": [date(2024, 3, 14), date(2024, 3, 15)],
            "zip": ["007", "8"],
            "at": ["a/b", None],
        }


def test_spark_reads_the_same_files(tmp_path, spark):
    root = lay_out(tmp_path / "amount=9", ["a.parquet", "t/k=1/000000_0", "t/_temporary/part-0.parquet"])
    with sqlfe.connect(root, spark=spark) as wh:
        assert (read(wh, "a"), read(wh, "t")) == (ORDERS.to_pydict(), {**ORDERS.to_pydict(), "k": [1, 1]})
    with pytest.raises(sqlfe.SourceError, match="not plain Parquet"):
        sqlfe.connect(lay_out(root, {"t/_delta_log/0.json": "{}"}), spark=spark)


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_parts_come_in_the_order_of_their_names_and_new_ones_are_noticed(tmp_path, ending):
    wh = sqlfe.connect(lay_out(tmp_path / "t", [f"k=0/part-{n}.{ending}" for n in range(2)]))
    lay_out(tmp_path / "t", [f"k={k}/part-0.{ending}" for k in (5, 2, 7, 1, 4)])
    wh.recount()
    assert read(wh, "t")["k"][::2] == [0, 0, 1, 2, 4, 5, 7]


def test_an_export_reads_parts_that_come_later(tmp_path):
    wh = sqlfe.connect(lay_out(tmp_path, ["t/day=1/part-0.parquet"]))
    lay_out(tmp_path, ["t/day=2/part-0.parquet", "t/_temporary/part-0.parquet"])
    assert sorted(read_afresh(wh, "t")["day"]) == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"t/part-0.parquet": ORDERS, "t/part-1.csv": ORDERS}, "both Parquet and CSV"),
        ({"t/000000_0": ORDERS, "t/000001_0": "cut short"}, "both Parquet and CSV"),
        ({"t/part-0.csv": "ann,rome\nbob,oslo\n", "t/part-1.csv": "cy,lima\n"}, "needs the header"),
        ({"t/part-0.parquet": ORDERS, "t/part-1.parquet": "PAR1 cut short"}, "part-1.parquet"),
    ],
)
def test_a_table_is_never_read_in_part(tmp_path, contents, message):
    with pytest.raises(sqlfe.SourceError, match=message):
        sqlfe.connect(lay_out(tmp_path, contents))


def test_parts_without_a_header_do_not_keep_other_tables_from_opening(tmp_path):
    wh = sqlfe.connect(lay_out(tmp_path, {"t/000000_0": "1\x01a\n", "people.csv": PEOPLE}))
    assert wh.tables == ["people"] and "no header" in said(wh, "skipped")


def test_many_small_parts_are_read_once(tmp_path):
    wh = sqlfe.connect(lay_out(tmp_path, [f"t/part-{n}.parquet" for n in range(40)]))
    for part in tmp_path.glob("t/*"):
        part.unlink()
    wh.recount()
    assert wh.rows("t") == 80


STRAYS = {
    "README.txt": "Exported on Monday, by hand.\nAsk Ann.\nOr Bob, or Cy, or Di.\n",
    "settings.json": '{"threads": 2}',
    "broken.jsonl": '{"a": 1}\n{"a":',
    "sheet.xlsx": "not a workbook",
    "rows.avro": "Obj\x01",
    "logo.png": "\x89PNG",
    "old.sqlite": "",
    "_hidden.csv": "a\n1\n",
    ".env": "",
}
TABLES = ["a.csv", "b.parquet", "c.jsonl", "d.orc", "e.txt", "f"]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.sets(st.tuples(st.sampled_from(["", "x/", "x/y/"]), st.sampled_from([*STRAYS, *TABLES])), max_size=8)
)
def test_every_file_is_read_or_named(tmp_path_factory, places):
    contents = {"kept.csv": pa.table({"mark": ["kept.csv"], "n": [0]})}
    for folder, name in places:
        contents[folder + name] = STRAYS.get(name, pa.table({"mark": [folder + name] * 2, "n": [1, 2]}))
    wh = sqlfe.connect(lay_out(tmp_path_factory.mktemp("mixed"), contents))
    marks = {mark for table in wh.tables for mark in read(wh, table)["mark"]}
    for name, rows in contents.items():
        assert name in (said(wh) if isinstance(rows, str) else marks)


def test_a_url_is_listed_like_a_folder(monkeypatch):
    require_module("fsspec", "An object store")
    from fsspec.implementations.memory import MemoryFileSystem

    class Store(MemoryFileSystem):
        protocol, store, pseudo_dirs = "s3", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("s3://").rstrip("/")

    monkeypatch.setattr(
        filesystem, "load_extension", lambda engine, _: engine.connection.register_filesystem(Store())
    )
    for name in ("t/k=1/part-0.parquet", "t/k=2/000000_0", "t/_temporary/part-1.parquet", "c/part-0.csv"):
        Store().pipe(f"s3://lake/{name}", encoded(name, ORDERS))
    assert read(sqlfe.connect("s3://lake/t"), "t")["k"] == [1, 1, 2, 2]
    assert counts("s3://lake/t/*/*.parquet") == {"t": 2}
    assert read(sqlfe.connect("s3://lake/c"), "c") == ORDERS.to_pydict()
    Store().pipe("s3://lake/t/_delta_log/0.json", b"{}")
    with pytest.raises(sqlfe.SourceError, match="log of its live rows"):
        sqlfe.connect("s3://lake/t/*/*.parquet")


JSON_ROWS = [
    {"n": "1", "zip": "007", "big": 2**70, "a.b": True},
    {"n": 2.5, "zip": "Zürich", "big": 1, "at": {"x": 1}},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("as_array", [False, True])
def test_json_is_typed_from_every_row(tmp_path, encoding, as_array):
    lines = [json.dumps(row, ensure_ascii=False) for row in JSON_ROWS]
    text = json.dumps(JSON_ROWS, indent=1) if as_array else "\r\n\r\n".join(lines)
    (tmp_path / "t.json").write_bytes(text.encode(encoding))
    assert read(sqlfe.connect(tmp_path), "t") == {
        "n": [1, 2.5],
        "zip": ["007", "Zürich"],
        "big": [str(2**70), "1"],
        "a.b": [True, None],
        "at": [None, '{"x":1}'],
        "at.x": [None, 1],
    }


@pytest.mark.parametrize(
    "text", ['{"data": [{"a": 1}, {"a": 2}], "page": 1}', '{"a": {"0": 1, "1": 2}}', "[1, 2]"]
)
def test_json_in_another_shape_is_refused(tmp_path, text):
    with pytest.raises(sqlfe.SourceError, match=r"t\.json holds"):
        sqlfe.connect(lay_out(tmp_path, {"t.json": text}) / "t.json")


def workbook(path, **sheets):
    require_module("python_calamine", "Excel")
    from openpyxl import Workbook

    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_is_a_table(tmp_path):
    orders = [
        ["Orders, all shops"],
        [],
        ["id", "share", "zip", "day", "at", "paid", "wait"],
        [1, 1 / 3, "007", date(2024, 1, 2), datetime(2024, 1, 2), True, timedelta(hours=36)],
        [2, "#DIV/0!", "8", None, datetime(2024, 1, 2, 9, 30), False, None],
    ]
    path = workbook(tmp_path / "shop.xlsx", orders=orders, sums=[["k", "v"], ["a", 1], ["Total", None]])
    for source in (path, tmp_path, {"orders": path}):
        wh = sqlfe.connect(source)
        assert read(wh, "orders") == {
            "id": [1, 2],
            "share": [pytest.approx(1 / 3, rel=1e-15), None],
            "zip": ["007", "8"],
            "day": [date(2024, 1, 2), None],
            "at": [datetime(2024, 1, 2), datetime(2024, 1, 2, 9, 30)],
            "paid": [True, False],
            "wait": [1.5, None],
        }
    assert "sheet 'sums'" in said(sqlfe.connect(path), "skipped")
    assert counts(workbook(tmp_path / "people.xlsx", Sheet1=[["who"], [1]])) == {"people": 1}


def test_a_workbook_that_is_saved_again_is_read_again(tmp_path):
    wh = sqlfe.connect(workbook(tmp_path / "shop.xlsx", orders=[["n"], [1]]))
    workbook(tmp_path / "shop.xlsx", orders=[["n"], [2], [3]])
    wh.recount()
    assert read(wh, "orders") == {"n": [2, 3]}


def test_features_that_name_a_folder_with_its_ending_still_apply(tmp_path):
    wh = sqlfe.connect({"orders.parquet": ORDERS})
    features = sqlfe.define(wh, table="orders.parquet", features={"twice": "amount * 2"})
    later = sqlfe.connect(lay_out(tmp_path, ["orders.parquet/part-0.parquet"]))
    assert features.transform(later)["twice"].to_pylist() == [3, 4]
