import duckdb
import pytest

from sqlfe.formula.catalogue import CATALOGUE
from sqlfe.formula.names import feature_name
from sqlfe.formula.nodes import Applied, walk
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import description
from tests import operator_cases, operator_page
from tests.formulas import feature_set

CASES = operator_cases.cases()
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@pytest.fixture(scope="module")
def together():
    features = feature_set(operator_cases.context(), [case.formula for case in CASES])
    result = features.transform(operator_cases.warehouse())
    return {case.name: result[name].to_pylist() for case, name in zip(CASES, features.names, strict=True)}


@pytest.fixture(scope="module")
def fresh():
    with duckdb.connect() as connection:
        yield connection.execute((operator_cases.FOLDER / "tables.sql").read_text())


def test_every_operator_has_a_case_that_uses_it():
    used = {
        case.operator
        for case in CASES
        if any(isinstance(node, Applied) and node.op == case.operator for node in walk([case.formula]))
    }
    assert sorted(CATALOGUE.keys() - used) == [], "add a case in fixtures/operators"


@each_case
def test_transform_gives_the_expected_values_among_all_other_cases(case, together):
    assert together[case.name] == case.expected


@each_case
def test_exported_sql_gives_the_expected_values_alone(case, fresh):
    sql = feature_set(operator_cases.context(), [case.formula]).to_sql()
    result = fresh.sql(sql).to_arrow_table().sort_by("id")
    assert result["f0"].to_pylist() == case.expected
    assert str(result["f0"].type) in ("double", "string")


def test_different_cases_read_differently():
    formulas = {case.formula for case in CASES}
    for wording in (notation, description, feature_name):
        assert len(set(map(wording, formulas))) == len(formulas)


def test_the_operators_page_is_current():
    assert operator_page.PAGE.read_text() == operator_page.page(), "run: python -m tests.operator_page"
