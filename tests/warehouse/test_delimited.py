import gzip
from datetime import date

import pytest

import sqlfe
from tests.warehouse.support import read, read_afresh

CLEAN = "id,amount,day,note\n1,1234.5,2024-03-14,café\n2,,2024-03-02,\n3,2.25,2024-04-02,x\n"
ROWS = {
    "id": [1, 2, 3],
    "amount": [1234.5, None, 2.25],
    "day": [date(2024, 3, 14), date(2024, 3, 2), date(2024, 4, 2)],
    "note": ["café", None, "x"],
}
ALIKE = {
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("2.25", "2,25"),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "missing words": CLEAN.replace(",,2024-03-02,", ",NA,2024-03-02,NULL"),
    "title": "Orders, all shops\n\n" + CLEAN,
    "padded title": "Orders,,,\n,,,\n" + CLEAN + ",,,\n",
    "blank rows": CLEAN.replace("\n2", "\n\n  \n2"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "day first": CLEAN.replace("2024-03-14", "14/03/2024")
    .replace("2024-03-02", "02/03/2024")
    .replace("2024-04-02", "02/04/2024"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("2.25", "$2.25"),
    "files joined end to end": CLEAN.replace("\n2", "\n\ufeffid,amount,day,note\n2"),
    "title with another separator": "Orders; all shops\nExported by,Ann\n" + CLEAN,
    "title with a comma, above decimal commas": "Orders, March\n\n"
    + CLEAN.replace(",", ";").replace(".", ","),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}
REFUSED = {
    "two ways": "day\n01/02/2024\n",
    "'1.234'": "id;amount\n1;1.234\n",
    "without the header's 4 cells": CLEAN + "4,1\n",
    "'4,1,2024-04-02,a,b'": CLEAN + "4,1,2024-04-02,a,b\n",
    "row of totals": CLEAN + "Total,1236.75,,\n",
    "no header": CLEAN.partition("\n")[2],
    "1965 or 2065": "n,born\n1,14-Mar-65\n2,15-Mar-66\n3,5-Jan-99\n",
    "quote out of place, from line 3": 'a,b\n1,x\n2,"y\n3,z\n',
    "line 1 or line 2 may be the header": "name,city\nAnn,Rome,IT\nBob,Oslo,NO\n",
    "line 1 or line 3 may be the header": "name,age\nAnn\nBob,41\nCy,35\n",
    "line 1 holds values": "ann\x01rome\nbob\x01oslo\n",
    "is empty": "",
    "cannot tell apart": "a,A\n1,2\n",
    "'oops'": "n\n" + "1\n" * 50_000 + "oops\n",
}


def opened(folder, text, **options):
    (folder / "t.csv").write_bytes(text.encode())
    return sqlfe.connect(folder, **options)


@pytest.mark.parametrize("variant", ALIKE)
def test_files_as_people_save_them(tmp_path, variant):
    wh = opened(tmp_path, ALIKE[variant])
    assert read(wh, "t") == read_afresh(wh, "t") == ROWS


@pytest.mark.parametrize("message", REFUSED)
def test_doubtful_files_name_the_cause(tmp_path, message):
    with pytest.raises(sqlfe.SourceError, match=message):
        opened(tmp_path, REFUSED[message])


def test_a_late_fraction_is_not_rounded(tmp_path):
    assert read(opened(tmp_path, "n\n" + "1\n" * 50_000 + "1.5\n"), "t")["n"][-2:] == [1, 1.5]


def test_codes_stay_text(tmp_path):
    wh = opened(tmp_path, "a,b,c\n007,12345678901234567890123,NA\n7,1,FR\n")
    assert read(wh, "t") == {"a": ["007", "7"], "b": ["12345678901234567890123", "1"], "c": ["NA", "FR"]}


def test_formats_settle_doubt(tmp_path):
    formats = {"t.a": "month first", "t.b": "decimal comma", "t.c": "text", "t.d": "%Y.%j"}
    wh = opened(tmp_path, "a;b;c;d\n01/02/2024;1.234;5;2024.032\n", formats=formats)
    assert read(wh, "t") == {"a": [date(2024, 1, 2)], "b": [1234], "c": ["5"], "d": [date(2024, 2, 1)]}


def test_compressed_parts_whose_columns_drift(tmp_path):
    (tmp_path / "t").mkdir()
    (tmp_path / "t/a.csv.gz").write_bytes(gzip.compress(b"id,v\n1,1\n"))
    (tmp_path / "t/b.csv").write_text("w,v,id\nnew,2.6,2\n")
    wh = sqlfe.connect(tmp_path)
    assert read(wh, "t") == read_afresh(wh, "t") == {"id": [1, 2], "v": [1, 2.6], "w": [None, "new"]}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_other_encodings_give_the_clean_result(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes(CLEAN.encode(encoding))
    wh = sqlfe.connect(tmp_path)
    assert read(wh, "t") == ROWS
    assert encoding == "utf-16-be" or read_afresh(wh, "t") == ROWS


def test_one_late_accent_is_read_and_the_encoding_named(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(
        gzip.compress(("n,v\n" + f"1,{'x' * 99}\n" * 20_000 + "2,£ Århus €\n").encode("cp1252"))
    )
    wh = sqlfe.connect(tmp_path)
    assert read(wh, "t")["v"][-1] == "£ Århus €"
    assert any("Windows-1252" in note.text for note in wh.notes if note.topic == "caution")
    assert "t" not in wh.readers, "DuckDB refuses the €, so an export must not be told to read this file"


CELLS = {
    "accounting": (['"$1,200.50"', "($35.00)", "-$2", "$-3", "0"], [1200.5, -35, -2, -3, 0]),
    "other minus signs": (["1.5", "2-", "\u22123", "(4)"], [1.5, -2, -3, -4]),
    "a unit": (["7 m", "-1.5 m", "0"], [7, -1.5, 0]),
    "another unit": (["7 m"] * 600 + ["5 mm"], ["7 m"] * 600 + ["5 mm"]),
    "two currencies": (["$5", "$6", "€7"], ["$5", "$6", "€7"]),
    "a share among percentages": (["50%", "20%", "0.5"], ["50%", "20%", "0.5"]),
    "short years": (["5-Jan-99", "6-Jan-24"], [date(1999, 1, 5), date(2024, 1, 6)]),
    "Spark's escapes": (['"a \\"b\\", c"', "d"], ['a "b", c', "d"]),
    "a backslash": (['"C:\\"', '"d ""e"""'], ["C:\\", 'd "e"']),
    "lists of one length": (["a;b;c;d;e;f"] * 200, ["a;b;c;d;e;f"] * 200),
    "a zero byte": (["a\0b", "c"], ["a\0b", "c"]),
    "other separators": (["a;b;c|d", "e;f;g|h"], ["a;b;c|d", "e;f;g|h"]),
}


@pytest.mark.parametrize("kind", CELLS)
def test_cells_are_read_right_or_left_as_text(tmp_path, kind):
    written, expected = CELLS[kind]
    wh = opened(tmp_path, "n,v\n" + "".join(f"1,{cell}\n" for cell in written))
    assert read(wh, "t")["v"] == read_afresh(wh, "t")["v"] == expected


@pytest.mark.parametrize("separator", ";\t|")
def test_a_name_may_hold_another_separator(tmp_path, separator):
    wh = opened(tmp_path, "net, EUR;note\n5;a\n6;b\n".replace(";", separator))
    assert read(wh, "t") == {"net, EUR": [5, 6], "note": ["a", "b"]}


def test_one_column_keeps_its_first_rows(tmp_path):
    assert read(opened(tmp_path, "tag\na\nb;c\nd\n"), "t") == {"tag": ["a", "b;c", "d"]}


@pytest.mark.parametrize(("row", "cautions"), [(",-\n", 1), ("----,-----\n", 1), ("", 0)])
def test_a_row_of_units_or_dashes_is_named(tmp_path, row, cautions):
    wh = opened(tmp_path, f"name,place\n{row}Ann,Rome\nBob,Oslo\n")
    assert sum("units or an underline" in note.text for note in wh.notes) == cautions


@pytest.mark.parametrize("twin", ["CAFÉ", "cafe\u0301", "café.", "\uff43afé"])
def test_categories_that_look_alike_stay_apart_and_are_named(tmp_path, twin):
    wh = opened(tmp_path, f"n,place,other\n1,café,a\n2,{twin},b\n3,bar,a\n")
    assert read(wh, "t")["place"] == ["café", twin, "bar"]
    (note,) = (note for note in wh.notes if "two categories" in note.text)
    assert note.columns == ("place",) and ascii(twin) in note.text


def test_a_name_is_found_however_its_accents_are_stored(tmp_path):
    wh = opened(tmp_path, "n,cafe\u0301\n1,01/02/2024\n", formats={"t.café": "day first"})
    assert read(wh, "t")["cafe\u0301"] == [date(2024, 2, 1)]


def test_numbers_that_may_be_spreadsheet_dates_are_named(tmp_path):
    text = "joined,salary,zip\n45293,45000,45202\n45355,61000,45203\n"
    (note,) = (note for note in opened(tmp_path, text).notes if "spreadsheet date" in note.text)
    assert note.columns == ("joined",)
    wh = opened(tmp_path, text, formats={"t.joined": "spreadsheet date"})
    assert read(wh, "t")["joined"] == [date(2024, 1, 2), date(2024, 3, 4)]
