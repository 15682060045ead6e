"""The final choice among all that the stages admitted."""

from sqlfe.search.pool import Entry, Pool, best_first


def select(pool: Pool, most: int | None) -> list[Entry]:
    return best_first(pool.built)[:most]
