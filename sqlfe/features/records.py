"""What a search found out, as plain data that is saved with the feature set."""

from msgspec import Struct

from sqlfe.formula.nodes import Node


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Part(Record, frozen=True):
    """An interval or group of a column's values. `target` holds each class's share, or the mean."""

    label: str
    rows: int
    target: tuple[float, ...]


class Feature(Record, frozen=True):
    """A named formula. `level` is the share of the target's code length that it saves on its own."""

    name: str
    formula: Node
    stage: str
    level: float = 0.0
    construction_cost: float = 0.0
    parts: tuple[Part, ...] = ()


class Holdout(Record, frozen=True):
    """Scores on rows the search never saw. `curve` pairs a number of features with its score."""

    metric: str
    split: str
    rows: int
    without_features: float
    with_features: float
    curve: tuple[tuple[int, float], ...] = ()


class Remark(Record, frozen=True):
    """Something to know about a column or a feature."""

    subject: str
    reason: str


class Pair(Record, frozen=True):
    """Two columns, and their interaction information with the target in nats."""

    first: str
    second: str
    information: float


class Findings(Record, frozen=True):
    """`rows` were learned from, out of `labelled_rows`. `notes` are sentences for the user."""

    task: str = ""
    classes: tuple[str, ...] = ()
    rows: int = 0
    labelled_rows: int = 0
    candidates: int = 0
    stopped_early: bool = False
    holdout: Holdout | None = None
    skipped: tuple[Remark, ...] = ()
    suspected: tuple[Remark, ...] = ()
    interactions: tuple[Pair, ...] = ()
    notes: tuple[str, ...] = ()
