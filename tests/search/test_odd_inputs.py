"""The default search on targets and tables of unusual kinds."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import sqlfe
from tests.bench import formulas_of
from tests.guided.shops import CUTOFF, DAY, events

CUSTOMERS, CUTOFFS = 100, 4
ROWS = CUSTOMERS * CUTOFFS
CUSTOMER = np.tile(np.arange(CUSTOMERS), CUTOFFS)
AS_OF = CUTOFF - np.repeat(np.arange(CUTOFFS) * 150 * DAY, CUSTOMERS).astype("timedelta64[us]")
EVENTS = events(0, CUSTOMERS, 16).select(["customer_id", "at", "kind", "amount"])
SEGMENT = np.arange(CUSTOMERS) % 4


def seen(kind):
    """Labelled rows x events: the amounts of this kind that each row can see, and 0 for the others."""
    owner, at, kinds, amount = (column.to_numpy() for column in EVENTS.columns)
    return ((owner == CUSTOMER[:, None]) & (at < AS_OF[:, None]) & (kinds == kind)) * amount


def search(y, related=EVENTS, times=None, **settings):
    tables = {
        "labels": pa.table({"customer_id": CUSTOMER, "as_of": AS_OF, "y": y}),
        "customers": pa.table({"customer_id": np.arange(CUSTOMERS), "segment": np.array([*"abcd"])[SEGMENT]}),
        "events": related,
    }
    key = ["customer_id"]
    links = [sqlfe.Relationship("customers", child, key, key) for child in ("labels", "events")]
    wh = sqlfe.connect(tables, relationships=links, time_columns={"events": "at", **(times or {})})
    return sqlfe.discover(wh, table="labels", target="y", cutoff="as_of", **settings)


NOISE = {
    "10 classes": lambda rng: rng.integers(0, 10, ROWS),
    "40 classes": lambda rng: rng.integers(0, 40, ROWS).astype(str),
    "300 classes": lambda rng: rng.integers(0, 300, ROWS).astype(str),
    "mostly zero": lambda rng: rng.lognormal(0, 1.5, ROWS) * (rng.random(ROWS) < 0.1),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", NOISE)
def test_random_labels_give_at_most_two_features(kind, seed):
    assert len(search(NOISE[kind](np.random.default_rng(seed)), holdout=0)) <= 2


def test_a_signal_shows_among_many_thin_classes():
    y = 8 * np.count_nonzero(seen("order"), axis=1) + np.random.default_rng(0).integers(0, 8, ROWS)
    features = search(y.astype(str), holdout=0)
    assert "Count(events where kind = 'order')" in formulas_of(features)[:3]


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_unit_of_a_measure_does_not_hide_it(scale):
    scaled = EVENTS.set_column(3, "amount", pa.array(EVENTS["amount"].to_numpy() * scale))
    features = search(seen("order").sum(axis=1), scaled, stages=[sqlfe.Guided()], holdout=0)
    assert formulas_of(features)[0] == "Sum(events where kind = 'order', amount)"


@pytest.mark.parametrize("scale", [1e-200, 1e60])
def test_the_unit_of_the_target_does_not_change_the_held_out_score(scale):
    y = seen("order").sum(axis=1)
    plain, scaled = (search(y * unit, max_features=1).findings.holdout.curve for unit in (1, scale))
    assert dict(scaled) == pytest.approx(dict(plain), abs=0.01)


@pytest.mark.parametrize(
    ("model", "y"), [(Ridge(), CUSTOMER % 2), (LogisticRegression(), np.arange(ROWS) / 7)]
)
def test_a_model_for_the_other_task_is_refused(model, y):
    with pytest.raises(sqlfe.SqlfeError, match=type(model).__name__):
        search(y, model=model)


def test_a_category_of_the_entity_outlasts_the_selection():
    y = np.random.default_rng(0).random(ROWS) < np.where(SEGMENT[CUSTOMER] % 2, 0.75, 0.25)
    assert formulas_of(search(y))[0] == "customers.segment"


def test_earlier_labels_are_found_once_their_horizon_has_passed():
    y = (np.random.default_rng(0).integers(0, 2, CUSTOMERS)[CUSTOMER] + np.arange(ROWS) // CUSTOMERS) % 2
    features = search(y, times={"labels": "as_of"}, horizon="150d")
    assert features.findings.holdout.with_features > 0.95
    assert "earlier_labels" in formulas_of(features)[0]


@pytest.mark.parametrize(
    "related",
    [
        EVENTS.slice(0, 0),
        EVENTS.select([0, 1]),
        EVENTS.set_column(3, "amount", pa.nulls(len(EVENTS), "float64")),
    ],
    ids=["empty", "only_times", "null_measure"],
)
def test_a_bare_related_table_does_not_stop_the_search(related):
    y = np.random.default_rng(0).random(ROWS) < np.where(SEGMENT[CUSTOMER] % 2, 0.9, 0.1)
    assert "customers.segment" in formulas_of(search(y, related))
