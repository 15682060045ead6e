"""Honest columns that come close to a trace, and faint traces. Each is there for a bar that decides it."""

import numpy as np
import pytest

from sqlfe.traces import copies, fits, lives, measures, newborn, periods, stamps

ROWS = 5000


@pytest.fixture(params=range(3))
def r(request):
    return np.random.default_rng(request.param)


HONEST = {
    "a weekday": lambda r, t: t // 1 % 7,
    "a season": lambda r, t: (t + r.normal(0, 3, ROWS)) // 90 % 4,
    "releases that roll out": lambda r, t: (t - r.exponential(5, ROWS)) // 80,
    "a new value from one day on": lambda r, t: np.where(t > 950, 9, r.integers(0, 3, ROWS)),
    "a slow drift": lambda r, t: r.random(ROWS) < 0.2 + 0.7 * t / 1000,
    "dry spells": lambda r, t: np.where(
        (1000 - t) % 60 < 25, 0, r.exponential(1, ROWS) * (r.random(ROWS) < 0.5)
    ),
    "a year": lambda r, t: 2020 + t // 365,
    "a falling price": lambda r, t: r.lognormal(3 - t / 3000, 0.3),
    "a yearly cycle at its low": lambda r, t: r.poisson(10.5 - 10 * np.cos((1000 - t) / 365 * 2 * np.pi)),
}


@pytest.mark.parametrize("kind", HONEST)
def test_what_changes_with_the_calendar_is_not_taken_to_change_with_age(r, kind):
    t = np.sort(r.uniform(0, 1000, ROWS))[::-1]
    x = HONEST[kind](r, t).astype(float)
    assert not newborn.has_passing_state(x, t) and newborn.newborn_share(x) > newborn.LOW


def test_a_value_that_decides_whether_a_stamp_comes_is_not_written_with_it(r):
    t, is_physical = r.uniform(0, 1000, ROWS), r.random(ROWS) < 0.6
    shipped = is_physical & (t + r.uniform(2, 10, ROWS) < 1000)
    assert not stamps.contrast(is_physical.astype(float), shipped, t, ordered=False).only_stamped.any()
    assert stamps.contrast(shipped.astype(float), shipped, t, ordered=False).only_stamped.any()


def test_a_value_that_went_out_of_fashion_is_not_written_with_a_stamp(r):
    t = r.uniform(0, 1000, ROWS)
    found = stamps.contrast((t < 500) * 1.0, t + r.uniform(5, 40, ROWS) < 1000, t, ordered=False)
    assert found.distance == 0 and not found.only_stamped.any()


def test_a_time_that_is_set_once_does_not_pile_up(r):
    t = r.uniform(0, 1000, ROWS)
    ends = t + r.exponential(2000, ROWS)
    assert not stamps.piles_up(t, np.where(ends < 1000, ends, np.nan))
    assert not stamps.piles_up(t, t + 950)
    assert stamps.piles_up(t, np.minimum(ends, 1000 - r.random(ROWS)))


def test_the_true_rate_of_a_count_is_not_too_good_and_a_noisy_copy_is(r):
    rate = r.gamma(3, 4, ROWS)
    rows = r.poisson(rate).astype(float)
    assert fits.misfit(rate, rows, rows)[0] == pytest.approx(1, abs=0.1)
    assert not fits.is_too_good(rate, rows, rows) and fits.disorder(rate, rows) > fits.EXACT
    assert fits.is_too_good(rows + r.normal(0, 1.5, ROWS), rows, rows)


def test_totals_that_are_even_by_themselves_prove_nothing(r):
    rows = 12.0 - (r.random(ROWS) < 0.1)
    assert not fits.is_too_good(r.random(ROWS), rows, rows)


def test_an_exact_relation_survives_rounding_and_a_close_one_wild_rows(r):
    total = r.uniform(0, 100, ROWS)
    assert fits.disorder(total + r.normal(0, 0.2, ROWS), total) <= fits.EXACT
    rows = r.poisson(r.gamma(3, 4, ROWS)).astype(float)
    wild = np.where(r.random(ROWS) < 0.01, 500, rows)
    assert fits.is_too_good(rows + r.normal(0, 1, ROWS), wild, rows)


def test_a_count_that_varies_a_little_less_than_chance_is_not_too_good(r):
    size = r.integers(50, 400, 4 * ROWS)
    rows = r.binomial(size, 0.14).astype(float)
    assert not fits.is_too_good(size.astype(float), rows, rows)


def test_young_totals_that_are_small_by_chance_show_nothing(r):
    assert not any(fits.precedes(r.random(300), r.random(300), r.random(300) < 0.1) for _ in range(15))


def test_a_copy_may_have_stray_rows_but_not_be_of_a_handful(r):
    y = (r.random(ROWS) < 0.3) * 1.0
    stray, good = (np.where(np.arange(ROWS) < wrong, 1 - y, y) for wrong in (5, 100))
    assert copies.is_copy(stray, y, ordered=False) and not copies.is_copy(good, y, ordered=False)
    rare = (np.arange(100) < 2) * 1.0
    assert not copies.is_copy(rare, rare, ordered=False)


def test_a_designed_experiment_is_no_rate_and_a_rate_of_few_groups_is(r):
    level, other = np.divmod(r.permutation(60 * 50), 50)
    assert not copies.is_rate(level * 1.0, 100.0 + level + other, is_flag=False)
    assert not copies.is_rate(level * 1.0, (other < 25 + 20 * np.sin(level / 5)) * 1.0, is_flag=True)
    group = r.integers(0, 12, ROWS)
    y = (r.random(ROWS) < r.random(12)[group]) * 1.0
    assert copies.is_rate((np.bincount(group, y) / np.bincount(group))[group], y, is_flag=True)


def life(first, last, now=None, then=None):
    return lives.Life(np.full(len(first), 9), first, last, now, then)


def test_a_time_in_step_may_lag_and_one_of_change_is_seen_at_both_ends_of_a_life(r):
    first, u = r.uniform(0, 500, ROWS), r.random(ROWS)
    lived = life(first, first + 100)
    assert lives.is_last(first + np.where(u < 0.05, 50, 100), lived)
    assert lives.moves_on(first + np.where(u < 0.4, 0, 100), lived)
    assert not lives.moves_on(first + np.where(u < 0.4, 50, 100), lived)


def test_only_what_tells_much_of_the_last_month_knows_it(r):
    now, then = (r.random((2, 10 * ROWS)) < 0.5) * 1.0
    start, u = r.uniform(0, 500, len(now)), r.random(len(now))
    now = np.where(u > 0.8, then, now)

    def knows(x):
        return lives.knows_last_month(x, life(start, start + 400, now, then), start, 1000, ordered=False)

    assert knows(now) and not knows(then) and not knows(np.where(u < 0.1, now, 0.0))


def test_a_noisy_score_marks_the_gone_though_some_have_only_just_left(r):
    start, is_gone = r.uniform(0, 500, 1000), r.random(1000) < 0.3
    last = np.where(is_gone, r.uniform(start, 1000), 1000 - r.exponential(10, 1000))
    last[np.argmax(score := 4 * is_gone + r.normal(0, 0.8, 1000))] = 1000
    marked = lives.marks_the_gone(score, life(start, last), start, ordered=True)
    assert is_gone[marked].mean() > 0.95 and marked.sum() > 0.6 * is_gone.sum()


def test_a_trend_or_a_season_marks_no_short_lives_as_gone(r):
    for days in [0, 2, 20] * 15:
        start, length = r.uniform(0, 1000, 600), np.r_[[1000] * 3, days * r.random(597)]
        lived = life(start, np.minimum(start + length, 1000))
        for x in (start + r.normal(0, 0.1, 600), np.sin(start / 200)):
            assert not lives.marks_the_gone(x, lived, start, ordered=True).any()


def test_rows_must_follow_a_life_closely_to_have_come_during_it(r):
    lived = life(np.zeros(ROWS), r.uniform(0, 1000, ROWS))
    assert lives.grows_while_active(r.poisson(lived.last / 100) * 1.0, lived)
    assert not lives.grows_while_active(r.poisson(4 + lived.last / 1000) * 1.0, lived)


def test_only_the_youngest_parents_need_lack_rows_and_a_drift_is_not_enough(r):
    start = r.random(ROWS)
    assert newborn.have_fewer(r.poisson(np.where(start > 0.9, 1, 5)), start)
    assert not newborn.have_fewer(r.poisson(20 - 3 * start), start)


def test_times_in_batches_are_not_steady(r):
    days = r.uniform(0, 30, ROWS)
    assert measures.is_steady(days) and not measures.is_steady(days + 300 * (r.random(ROWS) < 0.5))


AGES = np.arange(4 * ROWS)
PASSING = {
    "behind a few stray rows": lambda r: np.where(AGES < 6, 1, r.uniform(100, 400, len(AGES)) < AGES),
    "that some rows never leave": lambda r: r.random(len(AGES)) > np.maximum(0.85 - AGES / 400, 0.02),
}
LASTING = {
    "a new fashion": lambda r: AGES + r.normal(0, 200, len(AGES)) > 7000,
    "a long season after short ones": lambda r: np.where(
        (ages := AGES + r.normal(0, 30, len(AGES))) < 4000, 9, ages // 700 % 4
    ),
}


@pytest.mark.parametrize("kind", PASSING | LASTING)
def test_a_state_passes_if_the_newest_rows_alone_hold_it(r, kind):
    x = (PASSING | LASTING)[kind](r).astype(float)
    assert newborn.has_passing_state(x, -AGES / 20) == (kind in PASSING)


def test_the_last_batch_may_be_all_of_a_kind(r):
    x = np.where(AGES < 200, 9, r.integers(0, 3, len(AGES))).astype(float)
    assert newborn.has_passing_state(x, -AGES / 20, may_be_abrupt=True)
    assert not newborn.has_passing_state(x, -(AGES // 100), may_be_abrupt=True)


def test_a_counter_is_high_all_through_the_older_rows(r):
    grown = np.minimum(AGES, 4000) / 400
    assert newborn.newborn_share(r.poisson(grown) * 1.0) < 0.1
    slump = np.where(AGES // 2000 == 7, 3, grown)
    assert newborn.newborn_share(r.poisson(slump) * 1.0) == 1


def test_a_few_times_a_week_or_an_hour_apart_are_an_accident():
    assert [periods.period_of(7.0 * np.arange(n)) for n in (3, 9)] == ["day", "week"]
    assert [periods.period_of(np.arange(n) / 24) for n in (3, 30)] == [None, "hour"]


NEWEST = np.arange(ROWS) >= ROWS - 20
SHAPES = {
    "a mistyped birthday": (1000, np.where(np.arange(ROWS) < 2, 50, -9000), stamps.Shape.EARLIER),
    "missing from the newest alone": (1000, np.where(NEWEST, np.nan, 4), stamps.Shape.OPTIONAL),
    "unmoved in the newest alone": (1000, np.where(NEWEST, 0, 4), stamps.Shape.UPDATED),
    "a few that took no time": (1000, np.where(np.arange(ROWS) < 10, 0, 4), stamps.Shape.FOLLOWING),
    "moved within minutes": (0.05, np.arange(ROWS) % 2 * 0.003, stamps.Shape.UPDATED),
}


@pytest.mark.parametrize("kind", SHAPES)
def test_the_shape_of_a_second_time(kind):
    days, lag, shape = SHAPES[kind]
    start = np.linspace(0, days, ROWS)
    assert stamps.shape(start, start + lag) is shape


def test_stamps_pile_up_long_after_the_last_row_but_not_in_a_busy_quarter(r):
    t = r.uniform(0, 600, ROWS)
    assert stamps.piles_up(t, np.minimum(t + r.exponential(2000, ROWS), 1000 - r.random(ROWS)))
    lived = np.where(r.random(ROWS) < 0.06, r.uniform(0.9, 1, ROWS), r.random(ROWS))
    assert not stamps.piles_up(t, t + lived * (600 - t))


def test_a_value_comes_with_a_stamp_though_a_few_rows_lack_that(r):
    t, is_closed = r.uniform(0, 1000, ROWS), r.random(ROWS) < 0.4
    stamped = is_closed & (r.random(ROWS) < 0.99)
    assert stamps.contrast(is_closed * 1.0, stamped, t, ordered=False).only_stamped.any()
