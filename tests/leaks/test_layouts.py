"""The same habits are seen however the warehouse is laid out, and what is fixed stays in use."""

import pandas as pd
import pytest

import sqlfe
from sqlfe.question import ask
from tests.leaks.carrier import FIXED, ON_CALLS, ON_LINES, SHAPES, Carrier, Setting, column
from tests.leaks.mutable import day

# Each with the shapes whose trace it is known to be too faint in.
LAYOUTS = {
    "growing": (Setting(), set()),
    "no longer growing": (Setting(1, last_birth=560), {"invoice_key"}),
    "undated lines": (Setting(3, is_dated=False), set()),
    "small": (Setting(4, lines=300), {"invoice_key"}),
    "lines as root": (Setting(7, 2000, root="lines"), set()),
    "calls as root": (Setting(8, root="calls"), set()),
}
STAMPED = ["last_call", "first_call", "ended_on", "synced", "outcome", "next_call"]
REWRITTEN = [name for name in ON_LINES | ON_CALLS if name not in STAMPED]


def asked(carrier, tables):
    return ask(sqlfe.connect(tables), **carrier.question)


def left_out(question):
    return {remark.subject for remark in question.suspected}


def subjects(shapes):
    return {f"{SHAPES[name][0]}.{column(name)}": name for name in shapes}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_is_rewritten_goes_and_what_is_fixed_stays(layout):
    setting, faint = LAYOUTS[layout]
    carrier = Carrier(setting)
    gone = left_out(asked(carrier, carrier.export([*REWRITTEN, *FIXED, "notes"])))
    missed = {name for subject, name in subjects(REWRITTEN).items() if subject not in gone}
    alarms = {subjects(FIXED).get(subject, subject) for subject in gone - {"notes", *subjects(REWRITTEN)}}
    assert "notes" in gone and missed <= faint and not alarms


def test_undated_rows_are_tested_by_their_parents_time_and_taint_their_totals():
    carrier = Carrier(Setting())
    question = asked(carrier, carrier.export(["parts", "ratings"]))
    assert left_out(question) == {"parts.p1", "routes.r1", "ratings", "dealers.q1"}


@pytest.mark.parametrize("shape", ["ended_on", "synced", "last_call"])
def test_a_thing_is_not_dated_by_what_happens_to_it(shape):
    carrier = Carrier(Setting(is_dated=False))
    lines = asked(carrier, carrier.export([shape])).context.schema.table("lines")
    changing = lines.field(column(shape))
    assert lines.time is None and (changing.withheld or changing.known_at)
    assert not lines.field("a1").withheld


def test_times_far_ahead_do_not_move_the_day_of_the_export():
    carrier = Carrier(Setting(1, last_birth=560))
    tables = carrier.export(["balance"])
    tables["calls"].loc[0, "b0"] = day(9000)
    tables["labels"] = pd.concat([tables["labels"], tables["labels"][:50].assign(as_of=day(1200))])
    assert left_out(asked(carrier, tables)) == set(subjects(["balance"]))


def test_late_reports_and_months_as_numbers_date_their_rows():
    carrier = Carrier(Setting(whole_days=True))
    schema = asked(carrier, carrier.export(["claims", "by_month"])).context.schema
    assert (schema.table("claims").time, schema.table("by_month").time) == ("g1", "d0")
    assert schema.table("by_month").field("d0").period == "month"
