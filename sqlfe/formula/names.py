"""Names that every engine accepts: lower case, at most 63 bytes, unique whatever the case."""

import re
import unicodedata
from collections.abc import Iterable

from sqlfe.formula import stems
from sqlfe.formula.nodes import Node

MAX_NAME_BYTES = 63
# Room for the number that tells two names apart.
_NUMBER_BYTES = 6


def safe_stem(text: str) -> str:
    """`text` in lower-case ASCII letters, digits and underscores, starting with a letter.

    >>> safe_stem("2nd dose (g/L)")
    'n_2nd_dose_g_l'
    """
    stem = re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")
    return stem if stem[:1].isalpha() else f"n_{stem}".rstrip("_")


def feature_name(formula: Node) -> str:
    """Plain words that depend on the formula alone, with their accents dropped."""
    letters = unicodedata.normalize("NFKD", stems.stem(formula).casefold())
    return _shortened(safe_stem("".join(c for c in letters if not unicodedata.combining(c))), MAX_NAME_BYTES)


def _shortened(stem: str, most: int) -> str:
    """Within `most` bytes: without the words that it repeats, and then without those before its last two.

    >>> _shortened("ratio_sum_orders_amount_last_30d_sum_orders_amount_last_365d", 40)
    'ratio_sum_orders_amount_last_30d_365d'
    """
    if len(stem) <= most:
        return stem
    words = list(dict.fromkeys(stem.split("_")))
    while len(words) > 1 and len("_".join(words)) > most:
        del words[max(len(words) - 3, 1)]
    return "_".join(words)[:most]


class Namer:
    """Hands out names that differ from each other and from those `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in taken}

    def fresh(self, wish: str) -> str:
        name, attempt = wish[:MAX_NAME_BYTES], 1
        while name in self._taken:
            attempt += 1
            name = f"{wish[: MAX_NAME_BYTES - _NUMBER_BYTES]}_{attempt}"
        self._taken.add(name)
        return name

    def feature(self, formula: Node) -> str:
        name = feature_name(formula)
        return self.fresh(_shortened(name, MAX_NAME_BYTES - _NUMBER_BYTES) if name in self._taken else name)
