"""Saved feature sets: they come back whole, and damage is never more than a clear error."""

import copy
import json
import random
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pytest
import sqlglot
from sqlglot import exp

import sqlfe
from sqlfe import limits
from sqlfe.compiler.render import DIALECTS
from sqlfe.features import saved
from sqlfe.features.records import Feature, Findings
from sqlfe.formula.nodes import Constant
from tests import operator_cases
from tests.exports.hostile import TEXTS
from tests.formulas import close_to, feature_set
from tests.random_formulas import random_formulas
from tests.worlds import random_world

VERSION_1 = Path(__file__).parents[2] / "fixtures" / "saved" / "version_1.json"
MARK = "smuggled"
ATTEMPTS = [
    f"{start}; SELECT {MARK}(); --" for start in ("", "'", '"', "`", "\\'", "\n", "\r", "*/", "')", '")')
]
JUNK = [
    None,
    True,
    -1,
    0,
    1,
    3,
    10**30,
    1e308,
    -0.5,
    "",
    "x",
    "Count",
    "time",
    "key",
    "\0",
    "\ud800",
    [],
    [[]],
    [0],
    {},
]


@cache
def original():
    """A short document with every kind of node and record."""
    features = sqlfe.load(VERSION_1)
    chosen = features.features[:5] + features.features[5::12]
    return json.loads(saved.encode(features.context, chosen, features.native, features.findings))


def places(document, path=()):
    items = (
        document.items()
        if isinstance(document, dict)
        else enumerate(document)
        if isinstance(document, list)
        else ()
    )
    for key, value in items:
        yield (*path, key), value
        yield from places(value, (*path, key))


def loaded(tmp_path, document):
    path = tmp_path / "features.json"
    path.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
    return sqlfe.load(path)


@pytest.mark.parametrize("seed", range(10))
def test_a_round_trip_changes_nothing(tmp_path, seed):
    world = random_world(seed)
    features = feature_set(world.context, random_formulas(world, seed))
    features.save(tmp_path / "f.json")
    assert sqlfe.load(tmp_path / "f.json") == features
    assert sqlfe.load(tmp_path / "f.json").to_sql() == features.to_sql()


def test_version_1_still_opens_and_gives_its_values():
    """Never rewrite this fixture: files like it are in use."""
    features, expected = sqlfe.load(VERSION_1), json.loads(VERSION_1.with_suffix(".values.json").read_text())
    with duckdb.connect() as connection:
        connection.execute(VERSION_1.with_suffix(".sql").read_text())
        result = features.transform(sqlfe.connect(connection))
    assert result.select(features.names).to_pydict() == {
        name: close_to(values) for name, values in expected.items()
    }


def test_a_new_file_tells_the_first_release_that_it_is_newer():
    assert original()["version"] > json.loads(VERSION_1.read_text())["version"]


@pytest.mark.parametrize("seed", range(6))
def test_damage_gives_a_clear_error_or_a_working_feature_set(tmp_path, seed):
    rng, refused = random.Random(seed), 0
    paths = [path for path, _ in places(original())]
    for _ in range(40):
        document = copy.deepcopy(original())
        *path, last = rng.choice(paths)
        holder = document
        for key in path:
            holder = holder[key]
        if rng.random() < 0.25:
            del holder[last]
        else:
            holder[last] = rng.choice([*JUNK, rng.randrange(len(document["nodes"]))])
        try:
            features = loaded(tmp_path, document)
            features.summary()
            features.to_sql(dialect=rng.choice(list(DIALECTS)))
        except sqlfe.SqlfeError:
            refused += 1
    assert refused > 10


def test_a_cut_or_garbled_file_is_refused(tmp_path):
    text, rng = VERSION_1.read_bytes(), random.Random(0)
    cut = [text[: rng.randrange(len(text) - 3)] for _ in range(20)]
    for content in (*cut, b"", b"[]", b"\xff\xfe", b"[" * 100_000, text.replace(b'"nodes"', b'"code"')):
        with pytest.raises(sqlfe.FormatError, match=r"features\.json"):
            loaded(tmp_path, content)
    with pytest.raises(sqlfe.FormatError, match="newer sqlfe"):
        loaded(tmp_path, {**original(), "version": saved.VERSION + 1, "more": 1})
    with pytest.raises(sqlfe.FormatError, match="Cannot read"):
        sqlfe.load(tmp_path / "absent.json")


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_no_name_value_or_label_becomes_sql(tmp_path, attempt):
    """Each of the user's texts gets the attempt appended, alike in all places, so the file stays valid."""
    ours = {"format", "node", "op", "type", "storage", "role"}

    def poisoned(value, key=None):
        if isinstance(value, dict):
            return {k: poisoned(v, k) for k, v in value.items()}
        if isinstance(value, list):
            return [poisoned(item, key) for item in value]
        return value + attempt if isinstance(value, str) and key not in ours else value

    document = poisoned(original())
    for position, feature in enumerate(document["features"]):
        feature["name"] = f"f{position}{attempt if attempt.isprintable() else ''}"
    features = loaded(tmp_path, document)
    for dialect in DIALECTS:
        try:
            sql = features.to_sql(dialect=dialect)
        except sqlfe.FormulaError as error:
            assert dialect == "bigquery" and "name cannot hold" in str(error)
            continue
        (statement,) = sqlglot.parse(sql, read=dialect)
        assert MARK in sql
        assert not any(MARK in function.name.lower() for function in statement.find_all(exp.Anonymous))
    assert len(duckdb.extract_statements(features.to_sql())) == 1


@pytest.mark.parametrize(("op", "count", "limit"), [("Abs", 1, "levels"), ("Add", 2, "nodes")])
def test_deep_and_exploding_formulas_are_refused(tmp_path, op, count, limit):
    document = copy.deepcopy(original())
    document["nodes"].append({"node": "Constant", "value": 1.0})
    for _ in range(200):
        document["nodes"].append({"node": "Call", "op": op, "args": [len(document["nodes"]) - 1] * count})
    with pytest.raises(sqlfe.LimitError, match=limit):
        loaded(tmp_path, document)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(limits.SAVED_BYTES.most + 1)
    with pytest.raises(sqlfe.LimitError, match="bytes"):
        sqlfe.load(tmp_path / "big.json")


def test_hostile_values_survive_saving(tmp_path):
    features = feature_set(
        operator_cases.context(), [f"Count(orders, where=[Equals(product, {t!r})])" for t in TEXTS]
    )
    features.save(tmp_path / "f.json")
    assert sqlfe.load(tmp_path / "f.json") == features
    with pytest.raises(sqlfe.OutputError, match="already exists"):
        features.save(tmp_path / "f.json")


def test_an_endless_chain_of_lookups_is_refused(tmp_path):
    document = copy.deepcopy(original())
    link = {"table": "customers", "own": ["id"], "other": ["id"], "label": "again"}
    document["nodes"].append({"node": "Column", "name": "x", "type": "number", "via": [link] * 2000})
    document["features"].append({"name": "far", "stage": "test", "formula": len(document["nodes"]) - 1})
    with pytest.raises(sqlfe.FormatError, match="damaged"):
        loaded(tmp_path, document)


def test_numpy_numbers_are_saved_and_what_would_not_load_is_not(tmp_path):
    def scored(level):
        feature = Feature("f", Constant(np.float64(2.5)), "test", level)
        return sqlfe.FeatureSet(operator_cases.context(), (feature,), findings=Findings(rows=np.int64(6)))

    scored(np.float32(0.5)).save(tmp_path / "good.json")
    assert sqlfe.load(tmp_path / "good.json") == scored(0.5)
    with pytest.raises(sqlfe.FormatError, match="to be saved"):
        scored(np.nan).save(tmp_path / "bad.json")
    assert not (tmp_path / "bad.json").exists()
