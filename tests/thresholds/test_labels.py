"""The thresholds by which labels are read, grouped and split."""

import threading
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.search.task import deadline, entity, kinds, labels, models, splitting, task, values
from tests.switching import needs
from tests.thresholds.probes import NEVER, calls, inside, labelled, normal, numbers, searched


def is_entity(codes, likeness=0.0, *, is_marked=False, seed=0):
    """For labels whose intraclass correlation is the `likeness`."""
    shared, own = normal(2, len(codes), seed=seed)
    y, key = np.sqrt(likeness) * shared[codes] + np.sqrt(1 - likeness) * own, ("key",)
    keys = entity.Candidates([key], []) if is_marked else entity.Candidates([], [key])
    return bool(entity.found(keys, {key: pa.chunked_array([codes])}, list, y, False, True))


@needs(entity, _FEWEST=0, _MOST_DISTINCT_SHARE=1)
def test_a_key_is_the_entity_if_it_repeats_and_can_fill_folds():
    found = [is_entity(np.arange(1000) % count, is_marked=True) for count in (5, 200, 950)]
    assert found == [False, True, False]


@needs(entity, _UNMARKED_RATIO=0, _FEW_ROWS_EACH=NEVER)
def test_an_unmarked_column_with_few_values_or_many_rows_each_is_a_category():
    found = [is_entity(np.arange(count).repeat(each), 0.9) for count, each in ((200, 5), (40, 16), (150, 30))]
    assert found == [True, False, False]


@needs(entity, _SHARED=0, _STANDARD_ERRORS=0)
def test_labels_that_are_alike_but_slightly_or_by_luck_make_no_entity():
    assert not is_entity(np.arange(20_000).repeat(10), 0.1)
    assert not any(is_entity(np.arange(30).repeat(2), seed=seed) for seed in range(20))


@needs(entity, _MOST_KEYS=NEVER, _MOST_COLUMNS=NEVER)
@needs(labels, _COMPARED_COLUMNS=NEVER)
def test_a_wider_root_fetches_no_more_columns_to_find_its_entity(monkeypatch):
    def fetched(width):
        codes = np.random.default_rng(0).integers(0, 9, (2 * width, 400))
        own = {f"k{n}_id" if n < width else f"n{n}": column for n, column in enumerate(codes)}
        seen = calls(monkeypatch, labels, "_fetched")
        searched(np.arange(400.0) % 20, own, stages=[], days=None)
        return sum(len(args[2]) for args in seen)

    assert fetched(50) == fetched(60)


@needs(labels, _FINGERPRINTED_COLUMNS=NEVER)
def test_the_order_of_keyless_rows_follows_from_their_first_columns():
    def order(width):
        found = []
        wh = sqlfe.connect({"t": pa.table(numbers(width, 50) | {"y": np.arange(50) + 0.5})})
        probe = SimpleNamespace(run=lambda pool: found.extend(pool.task.y))
        sqlfe.discover(wh, table="t", target="y", stages=[probe], holdout=0)
        return found

    assert order(5) != order(70) == order(75)


@pytest.fixture(scope="module")
def context():
    return inside(lambda pool: pool.task.context, normal(50))


@needs(kinds, MAX_INFERRED_CLASSES=2, _ERRATIC=-NEVER, _TELLING=0)
def test_many_whole_numbers_are_quantities_unless_a_column_shows_otherwise(context):
    y = np.arange(2000.0) % 40
    assert kinds.are_classes(y % 5, context, list)
    assert not kinds.are_classes(y, context, lambda: [y + normal(2000)])
    assert not any(kinds.are_classes(y, context, lambda x=x: [x]) for x in normal(20, 2000))


@needs(kinds, _MOST_CODES=NEVER, _ROWS_EACH=1)
def test_codes_are_not_too_many_and_each_has_some_rows():
    found = [kinds.may_be_codes(np.arange(n).repeat(each)) for n, each in ((100, 20), (500, 20), (100, 3))]
    assert found == [True, False, False]


@needs(splitting, _SAME_LABEL=0)
def test_an_entity_counts_once_only_if_its_rows_share_their_label():
    who, y = np.arange(1000) % 200, (normal(1000) > 0).astype(int)
    assert len(splitting.one_per_entity(labelled(y[who], entities=who, classes=("a", "b")))) == 200
    assert splitting.one_per_entity(labelled(y, entities=who, classes=("a", "b"))) is None


@needs(splitting, _FEWEST_ROWS=0)
def test_two_rows_are_not_held_out():
    assert [splitting.split(labelled(normal(rows)), 0.2).held is None for rows in (10, 100)] == [True, False]


def gap(y):
    """For weeks x entities of labels."""
    weeks, who = np.indices(y.shape).reshape(2, -1)
    return splitting.gap_of(labelled(y.ravel(), 7.0 * weeks, who)) / 7


@needs(splitting, _FADED=1, _LAGS=1, _LAG_BINS=1)
def test_the_gap_is_about_as_long_as_the_labels_overlap():
    totals = normal(70, 300).cumsum(axis=0)
    assert 7 <= gap(totals[10:] - totals[:-10]) <= 12


@needs(splitting, _STANDARD_ERRORS=0, _PERIODS=1)
def test_neither_luck_nor_what_a_period_shares_makes_a_gap():
    assert not any(gap(normal(20, 100, seed=seed)) for seed in range(10))
    assert gap(normal(30, 100) + np.sin(np.arange(30) / 4)[:, None]) == 0


@needs(splitting, _LONGEST_GAP=1)
def test_labels_that_wander_leave_most_of_the_time_to_learn_from():
    assert 10 < gap(normal(60, 300).cumsum(axis=0)) <= 20


@needs(task, LOPSIDED=1, FOLDS=2)
def test_folds_leave_most_rows_to_teach_though_one_cutoff_has_nearly_all():
    folds = inside(lambda pool: pool.task.folds, normal(400), days=np.maximum(np.arange(400) - 360, 0))
    assert np.bincount(folds).max() < 150


@needs(task, _THIN_CLASS_ROWS=0)
def test_noise_says_nothing_about_many_thin_classes():
    def informative(pool):
        return pool.scored(dict.fromkeys(pool.task.root().looked_up, pool.task.base_price), "offered")

    assert inside(informative, [f"k{n % 300}" for n in range(1500)], facts=numbers(3, 1500)) == []


@needs(values, _SIZED_ROWS=NEVER)
def test_the_first_rows_settle_what_is_dust():
    x = normal(3000)
    alone, followed = (values.Values(data).without_dust().data[:3000] for data in (x, np.r_[x, 1e9 * x]))
    assert alone.tolist() == followed.tolist()


@needs(models, MAX_DUMMIES=NEVER)
def test_a_category_gives_a_linear_model_fewer_inputs_than_rows():
    model = models.fitted("linear", np.arange(200.0)[:, None], [True], normal(200), False, 0)
    assert len(model[-1].coef_) < 50


@needs(models, _MOST_BOOSTED_CLASSES=NEVER)
def test_many_classes_are_not_boosted():
    few, many = (
        models.fitted("trees", normal(300, 2), [False] * 2, np.arange(300) % n, True, 0) for n in (3, 30)
    )
    assert hasattr(few, "booster_") and not hasattr(many, "booster_")


@needs(deadline, _RESERVE_SHARE=0, _MOST_RESERVED=NEVER)
def test_the_stages_leave_some_time_to_choose_but_only_seconds(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(deadline, "time", clock)
    short, long = deadline.Deadline(10), deadline.Deadline(100)
    clock.monotonic = lambda: 9
    assert short.is_up()
    clock.monotonic = lambda: 90
    assert not long.is_up()


@needs(deadline, _GRACE=0)
def test_a_query_gets_a_moment_to_end_by_itself(monkeypatch):
    waits = calls(monkeypatch, threading.Event, "wait")
    with deadline.Deadline(0).enforced(SimpleNamespace(interrupt=lambda: None), searching=False):
        pass
    timed = [args[1] for args in waits if args[1:]]
    assert timed and min(timed) > 0
