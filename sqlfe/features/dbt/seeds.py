"""Long lists of learned values as seeds."""

import csv
import io
import re
from typing import Any, NamedTuple

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.features.dbt.jinja import escaped
from sqlfe.formula.nodes import Learned
from sqlfe.formula.wording import description

# A longer list of learned values leaves the model for a seed.
MAX_INLINE_KEYS = 200


class Seed(NamedTuple):
    name: str
    learned: Learned

    def text(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([("lookup", "learned"), *self._pairs(seeded=True)])
        return text.getvalue()

    def properties(self, dialect: str) -> dict[str, Any]:
        number, category = (render(exp.DataType.build(kind), dialect) for kind in ("double", "text"))
        types = {"lookup": category if isinstance(self.learned.keys[0], str) else number, "learned": number}
        words = escaped(description(self.learned))
        return {"name": self.name, "description": words, "config": {"column_types": types}}

    def query(self, stored: exp.Table) -> Sql:
        """All the keys and values, of which most are `stored`."""
        query = fill('SELECT lookup AS "key", learned AS "value" FROM $seed', seed=stored)
        if not (odd := self._pairs(seeded=False)):
            return query
        listed = [exp.Tuple(expressions=[*map(syntax.literal, pair)]) for pair in odd]
        alias = exp.TableAlias(
            this=syntax.identifier("odd"), columns=[*map(syntax.identifier, ("key", "value"))]
        )
        rest = syntax.select({}, exp.Values(expressions=listed, alias=alias), first=[exp.Star()])
        return syntax.union_all(query, rest)

    def _pairs(self, *, seeded: bool) -> list[tuple[float | str, float]]:
        pairs = zip(self.learned.keys, self.learned.values, strict=True)
        return [pair for pair in pairs if _survives_seeding(pair[0]) is seeded]


def _survives_seeding(key: float | str) -> bool:
    """dbt reads an empty cell and the word null as NULL, and may trim or reinterpret others."""
    return not isinstance(key, str) or bool(
        re.fullmatch(r"\w([\w .:/@&+-]*\w)?", key) and key.lower() != "null"
    )
