"""The thresholds that size the sample, and the first look at its related rows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from sqlfe.computing.requests import Requests
from sqlfe.formula.nodes import Aggregate, Recency, call
from sqlfe.search.candidates import time_values
from sqlfe.search.task import costs, fan_out, frequencies, profiler, sampling, windows
from tests.switching import needs
from tests.thresholds.probes import NEVER, calls, day, inside, labelled, normal, related, searched


def worthwhile(rows_each, population=100_000, rare=0.5):
    y = (np.arange(1000) < 1000 * rare).astype(int)
    return sampling._worthwhile(labelled(y, classes=("no", "yes")), rows_each, population)


@needs(sampling, MAX_EXAMPLES=NEVER)
def test_a_large_root_is_sampled():
    assert 50_000 < searched(normal(130_000), stages=[], days=None).findings.rows < 110_000


@needs(sampling, CHEAP_ROWS=0, _PER_ROOT=0, _MINORITY=0)
@needs(fan_out, USUAL_SAMPLE=0)
def test_the_sample_grows_where_rows_are_cheap_or_many_or_a_class_is_rare():
    usual = worthwhile(100)
    assert 15_000 < usual < 20_000
    assert min(worthwhile(2), worthwhile(100, population=4_000_000), worthwhile(100, rare=0.05)) > 2 * usual


@needs(sampling, MAX_ROWS=NEVER, MIN_EXAMPLES=0)
def test_the_sample_shrinks_where_rows_are_costly_but_stays_a_sample():
    assert 100 < worthwhile(1_000_000) < worthwhile(10_000) < 1_000


@needs(sampling, _MOST_REPEATS=NEVER, _ENOUGH_REPEATED=0)
def test_rows_that_repeat_each_other_are_thinned_but_not_to_a_handful():
    assert sampling._without_repeats(50_000, 2) == 50_000
    assert 3_000 < sampling._without_repeats(50_000, 300) < 10_000


def spread(rows, each=1, *, is_dated=False):
    """For keys with so many `rows`, and so many examples `each`. Dated ones have cutoffs of their own."""
    keys = np.tile(np.arange(len(rows)), each)
    owners = np.arange(len(keys)) if is_dated else keys
    return fan_out.FanOut(np.asarray(rows)[keys], owners, keys, sum(rows), is_dated or None)


@pytest.fixture
def is_too_heavy(monkeypatch):
    def judged(route, *, most_keys, population=5_000):
        monkeypatch.setattr(sampling, "keys_of", lambda *_: most_keys)
        return bool(sampling._too_heavy(None, [SimpleNamespace(route=())], {(): route}, population))

    return judged


@needs(sampling, _FEW_KEYS=0, _COARSER=1)
@needs(fan_out, LIGHT_ROWS=0)
def test_millions_of_rows_are_not_read_for_a_few_keys_unless_the_task_is_about_those(is_too_heavy):
    assert is_too_heavy(spread([100_000] * 50, 100), most_keys=5_000)
    assert not is_too_heavy(spread([100_000] * 50, 100), most_keys=60)
    assert not is_too_heavy(spread([1_000] * 50, 100), most_keys=5_000)


@needs(sampling, _COUNTED_ROWS=NEVER, _STARVED=0, _HOUR_OF_ROWS=NEVER)
def test_a_route_is_left_out_if_it_fits_no_sample_starves_the_others_or_would_take_hours(is_too_heavy):
    assert is_too_heavy(spread([1_000_000] * 5_000), most_keys=5_000)
    assert is_too_heavy(spread([10_000] * 5_000), most_keys=100_000)
    assert is_too_heavy(spread([1_000] * 5_000), most_keys=100_000, population=10_000_000)
    assert not is_too_heavy(spread([1_000] * 5_000), most_keys=100_000)


@needs(fan_out, _REPEATS=0)
def test_rows_are_kept_once_only_if_a_join_would_repeat_them_often():
    assert [spread([10_000] * 1_000, each, is_dated=True).is_kept_once for each in (2, 10)] == [False, True]


@needs(fan_out, _OUTSIZED=0, _EXCEPTIONAL=1)
def test_an_outsized_entity_is_rare_and_far_larger_than_the_rest():
    families = [[10] * 99 + [4_000_000], [1_000_000] * 99 + [4_000_000], [10] * 80 + [4_000_000] * 20]
    assert [spread(rows).outsized().sum() for rows in families] == [1, 0, 0]


@needs(fan_out, _FEWEST_KEYS=0)
def test_a_sample_is_not_cut_down_to_three_keys():
    assert spread([4_000_000] * 30, 20, is_dated=True).of_first_keys() is None
    assert len(spread([1_000_000] * 30, 20, is_dated=True).of_first_keys()) == 12 * 20


@needs(fan_out, _MOST_SCOPES=NEVER)
def test_no_more_tables_are_counted_below_a_denser_route():
    def tree(depth):
        children = [SimpleNamespace(scope=tree(depth - 1)) for _ in range(3 if depth else 0)]
        return SimpleNamespace(children=children)

    assert len(fan_out._nearest(tree(3))) == len(fan_out._nearest(tree(4)))


@needs(costs, _RANKING=1, _LAST_ROWS=0)
def test_the_more_rows_are_labelled_the_fewer_of_their_last_rows_are_ranked():
    def afforded(pool):
        ((route, scope),) = pool.task.root().children
        tests = {n: (call("LastRows", Recency(scope.clock), n),) for n in (2, 10, 20)}
        medians = {Aggregate("Median", (scope.own_columns[-1],), route, tests[n]): n for n in tests}
        limits = costs.Costs(pool.task.context, {route: 0})
        return [
            [medians[f] for f in replace(limits, population=n).affordable(list(medians))]
            for n in (10**6, 10**9)
        ]

    assert inside(afforded, normal(50), tables={"rows": related(50, 3, x=normal(150))}) == [[2, 10], [2]]


def looked_at(people, each):
    """How many rows the profiler samples, and of how many examples."""

    def look(pool):
        ((_, scope),), looking = pool.task.root().children, pool.evaluator.profiler
        (sample,) = looking.sample(scope.path, scope.own_columns[-1:]).values()
        return len(sample.data), looking.examples_sampled(scope.path)

    return inside(look, normal(people), tables={"rows": related(people, each, x=normal(people * each))})


@needs(profiler, SAMPLE_ROWS=NEVER, _COUNTED_EXAMPLES=NEVER)
def test_more_examples_make_the_first_look_no_longer(monkeypatch):
    asked = calls(monkeypatch, Requests, "rows")
    assert looked_at(1_500, 10) == looked_at(3_000, 10)
    assert len({len(requests.examples) for requests, _ in asked}) == 1


@needs(profiler, _MIN_EXAMPLES=1)
def test_the_first_look_covers_many_examples_though_each_has_many_rows():
    assert looked_at(100, 1_000)[1] >= 30


@needs(frequencies, _FOLLOWED_ROWS=0)
def test_a_number_that_rises_over_a_few_rows_is_no_calendar():
    def usable(pool):
        return time_values.usable_values(pool.evaluator.profiler, pool.task.root().children[0].scope, ())

    def kept(rows):
        rising = related(rows, 1, x=np.arange(rows) + 0.3 * normal(rows)).assign(
            at=day(np.arange(rows) - 999)
        )
        rising.loc[:1, "x"] = 1.5, 0.5
        return len(inside(usable, normal(rows), tables={"rows": rising}))

    assert (kept(30), kept(300)) == (1, 0)


@needs(windows, _FILLED=0)
def test_no_window_is_nearly_always_empty_or_holds_every_row():
    found = windows.fitting_windows(np.arange(0.5, 300, 0.1), examples=1_000)
    assert [window.days for window in found] == [3, 7, 14, 30, 60, 90, 180]


@needs(time_values, _DURATIONS=NEVER)
def test_more_times_in_a_row_give_no_more_spans():
    def spans(count):
        times = {f"t{n}": day(x - 500) for n, x in enumerate(normal(count, 50))}
        return len(inside(lambda pool: time_values.durations(pool.task.root()), normal(50), times, days=None))

    assert 0 < spans(5) == spans(8)
