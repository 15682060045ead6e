"""Whatever is printed can be typed back in."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlfe.errors import SqlfeError
from sqlfe.formula import printing
from sqlfe.formula.catalogue import CATALOGUE
from sqlfe.formula.nodes import Aggregate, Call, Choice, Column, Cutoff, call, constant, walk
from sqlfe.formula.operator import Kind, Over
from sqlfe.formula.printing import notation
from sqlfe.formula.wording import description
from sqlfe.notation.building import IMPLIED
from sqlfe.notation.reading import parse
from tests.bench import Bench
from tests.random_formulas import random_formulas
from tests.worlds import random_world

quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def root():
    script = """
        CREATE TABLE people AS SELECT i AS id, DATE '2024-03-01' AS as_of, i / 7 AS x, i / 3 AS z, i % 2 AS y,
            'p' || i % 3 AS c, 'q' || i % 2 AS d, TIMESTAMP '2024-01-01' + INTERVAL (i) HOUR AS t
            FROM range(40) r(i);
        CREATE TABLE orders AS SELECT i % 40 AS person, i / 9 AS amount, 'k' || i % 2 AS kind,
            TIMESTAMP '2024-01-01' + INTERVAL (i) HOUR AS at_time FROM range(200) r(i);
    """
    return Bench(script, "orders.person -> people.id", times={"orders": "at_time"}, cutoff="as_of").scope


@pytest.mark.parametrize("seed", [*range(10), 21, 45, 55, 86])
def test_formulas_on_random_schemas_with_odd_names(seed):
    world = random_world(seed)
    for formula in random_formulas(world, seed, 30):
        assert parse(notation(formula), world.root) == formula, notation(formula)


# These take only certain constants.
SPECIAL = {"Moment", "Local", "Fold", "Named", "NullOrIn", *IMPLIED, *printing.NULLS.values()}
ROW_OPERATORS = [o for o in CATALOGUE.values() if o.over is Over.ROW and o.name not in SPECIAL]
LEAVES = {
    Kind.NUMBER: [
        Column("x", Kind.NUMBER),
        Column("z", Kind.NUMBER),
        call("Age", Column("t", Kind.TIME), Cutoff()),
    ],
    Kind.CATEGORY: [Column("c", Kind.CATEGORY), Column("d", Kind.CATEGORY)],
    Kind.TIME: [Column("t", Kind.TIME), Cutoff(), call("Moment", "2024-02-01 00:00:00")],
    Kind.TEST: [
        call("Above", Column("x", Kind.NUMBER), -2),
        call("NullOrIn", Column("c", Kind.CATEGORY), "a"),
    ],
}


def random_call(rng, kind, depth):
    if not depth or rng.random() < 0.1:
        return rng.choice(LEAVES[kind])
    if kind is not Kind.TEST and rng.random() < 0.15:
        otherwise = rng.choice([random_call(rng, kind, depth - 1), call(printing.NULLS[kind])])
        return Choice(
            (random_call(rng, Kind.TEST, depth - 1),), (random_call(rng, kind, depth - 1),), otherwise
        )
    operator = rng.choice(
        [o for o in ROW_OPERATORS if o.gives is kind or (not o.gives and kind is not Kind.TEST)]
    )
    either = rng.choice([Kind.NUMBER, Kind.CATEGORY, Kind.TIME]) if operator.gives else kind
    takes = operator.takes + operator.takes[-1:] * (operator.variadic * rng.randint(0, 2))
    args = [random_call(rng, taken or either, depth - 1) for taken in takes]
    if len(args) > 1 and args[-1].kind is Kind.NUMBER and rng.random() < 0.3:
        args[-1] = constant(rng.choice([-1.5, 0, 1e-30, 0.1 + 0.2]))
    # This one is a spelling of Root.
    return (
        args[0]
        if operator.name == "Sqrt" and getattr(args[0], "op", "") == "Abs"
        else Call(operator.name, tuple(args))
    )


def test_every_operator_nested_in_every_other(root):
    rng, seen = random.Random(0), set()
    for _ in range(300):
        formula = call("Plus", random_call(rng, Kind.NUMBER, 4), Column("x", Kind.NUMBER))
        formula = Choice((random_call(rng, Kind.TEST, 3),), (formula,), constant(0))
        assert parse(notation(formula), root) == formula, notation(formula)
        assert "{" not in description(formula)
        seen |= {node.op for node in walk([formula]) if isinstance(node, Call)}
    assert seen >= {operator.name for operator in ROW_OPERATORS}


def test_each_operand_that_is_not_printed_is_implied():
    for operator in CATALOGUE.values():
        hidden = [slot for slot in operator.slots if f"{{{slot}" not in printing.template(operator)]
        assert len(hidden) == len(IMPLIED.get(operator.name, ())), operator.name


@quick
@given(
    st.text(st.characters(codec="utf-8") | st.sampled_from("'\"\\\n#-()")),
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(1e-5, 1e5),
)
def test_any_text_number_or_length_of_time(root, text, number, days):
    route, orders = root.children[0]
    where = (
        call("Equals", Column("kind", Kind.CATEGORY), text),
        call("Within", call("Age", orders.clock, Cutoff()), days),
    )
    formula = Aggregate("Sum", (call("Subtract", Column("amount", Kind.NUMBER), number),), route, where)
    assert notation(formula).isprintable()
    assert parse(notation(formula), root) == formula


SPELLINGS = r"""
    Count( Sum( Latest( Mean( NthLatest( Coalesce( Round( cast( extract( If( Age( HalfLife( Recency( Local(
    Mode( ( ( ) ) ) , , . orders people amount kind at_time x c t this cutoff where and or not in is
    null like between case when then else end mod true as from distinct + - * / % ^ < <= = <> || :: 1 0 2.5
    1e999 'a' '2024-01-01' ' " "x" E'\x' date year double #0123abcd -- ; [ é
"""
PIECES = SPELLINGS.split()
PIECES += [
    "last 30 days",
    "last 0 rows",
    "within 3 days",
    "interval 2 day",
    "3 months",
    "\n",
    "\x00",
    "\ud800",
]
SEEDS = [
    "Sum( orders where last 30 days and kind in ( 'a' , 'b' ) , amount * 2 ) / Count( orders )",
    "case when t + interval 2 day < cutoff and x between 1 and 2.5 then Coalesce( x , 0 ) else - x end",
    "Mean( orders where amount > this . x or kind is not null , cutoff - at_time ) > Round( x , 1 )",
    "NthLatest( orders , kind , 1 ) like 'a' or cast( x as double ) is distinct from extract( year from t )",
]


def test_any_text_is_a_formula_or_a_clear_error(root):
    rng, parsed = random.Random(0), 0
    for _ in range(1500):
        pieces = (
            rng.choice(SEEDS)
            .replace("last 30 days", "last\t30\tdays")
            .replace("interval 2 day", "interval\t2\tday")
            .split(" ")
        )
        for _ in range(rng.choice([1, 1, 2, 3, 10])):
            start = rng.randrange(len(pieces) + 1)
            pieces[start : start + rng.randint(0, 2)] = rng.sample(PIECES, rng.randint(0, 2))
        try:
            formula = parse(" ".join(pieces), root)
        except SqlfeError as error:
            assert str(error).endswith("^"), pieces
        else:
            parsed += 1
            assert parse(notation(formula), root) == formula, pieces
    assert parsed > 50
