"""A small warehouse whose names and values would do harm if anything read them as markup or commands."""

import numpy as np
import pyarrow as pa

import sqlfe

SCRIPT = "</script><script>window.harmed=1</script>"
ROOT = "<b>people"
CHILD = '"><img src=x onerror=window.harmed=1>'
COLUMN = "[bold]{{ 7*7 }}\x1b[2J"
TARGET = "<i>left"


def hostile_warehouse(rows=300):
    """The target is mostly whether a person has a visit whose value is SCRIPT."""
    random = np.random.default_rng(0)
    marked = random.random(rows) < 0.5
    left = marked ^ (random.random(rows) < 0.15)
    people = {
        "id": np.arange(rows),
        TARGET: np.where(left, SCRIPT, "'\"&"),
        "<u>copy": np.where(left, "y", "n"),
    }
    visits = {"person": np.arange(rows).repeat(2), COLUMN: np.where(marked.repeat(2), SCRIPT, ":smile:")}
    visits["<s>list"] = [[1]] * (2 * rows)
    return sqlfe.connect(
        {ROOT: pa.table(people), CHILD: pa.table(visits)},
        relationships=[sqlfe.Relationship(ROOT, CHILD, "id", "person")],
    )


def hostile_features(wh):
    return sqlfe.discover(wh, table=ROOT, target=TARGET, stages=[sqlfe.Aggregates(20)])
