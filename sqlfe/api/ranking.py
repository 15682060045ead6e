"""The pairs of a table's columns, ranked by interaction information, without building any feature."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sqlfe.api.discovery import discover
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.stages.interactions.pairs import Limits, PairTable
from sqlfe.search.stages.interactions.stage import Interactions, ranked, starting_operands
from sqlfe.search.stages.stage import Report
from sqlfe.warehouse import Warehouse

_SCHEMA = pa.schema({"first": pa.string(), "second": pa.string(), "information": pa.float64()})


@dataclass(frozen=True)
class _Ranking:
    settings: Interactions

    def run(self, pool: Pool) -> list[Report]:
        table = PairTable(pool.task, self.settings.estimator, Limits())
        table.extend(starting_operands(pool, self.settings.columns))
        return [Report(pairs=ranked(table, len(table)))]


def rank_pairs(
    wh: Warehouse, *, table: str, target: str, estimator: str = "binned", columns: int = 50, **settings: Any
) -> pa.Table:
    """Each pair of the best `columns` of `table`, with its interaction information in nats, highest first.

    It is positive when the two say more about the target together than apart, and negative when they
    repeat each other. `estimator` is "binned" or "neighbours". The `settings` are those of `discover`
    that choose rows and columns, such as `where`, `exclude`, `task` and `seed`.

    >>> import sqlfe
    >>> rows = {"a": [0, 0, 1, 1] * 500, "b": [0, 1, 0, 1] * 500, "y": [0, 1, 1, 0] * 500}
    >>> [pair] = rank_pairs(sqlfe.connect({"t": pa.table(rows)}), table="t", target="y").to_pylist()
    >>> pair["first"], pair["second"], round(pair["information"], 2)
    ('a', 'b', 0.69)
    """
    stage = _Ranking(Interactions(estimator=estimator, columns=columns))
    pairs = discover(
        wh, table=table, target=target, stages=[stage], holdout=0, **settings
    ).findings.interactions
    return pa.table({name: [getattr(pair, name) for pair in pairs] for name in _SCHEMA.names}, _SCHEMA)
