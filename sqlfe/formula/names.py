"""Names that every engine accepts: lower case, at most 63 bytes, unique whatever the case."""

import re
from collections.abc import Iterable
from hashlib import blake2b

from sqlfe.formula.nodes import Node
from sqlfe.formula.wording import notation, written

MAX_NAME_BYTES = 63


def safe_stem(text: str) -> str:
    """`text` in lower-case ASCII letters, digits and underscores, starting with a letter.

    >>> safe_stem("2nd dose (g/L)")
    'n_2nd_dose_g_l'
    """
    stem = re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")
    return stem if stem[:1].isalpha() else f"n_{stem}".rstrip("_")


def feature_name(formula: Node, *, marked: bool = False) -> str:
    """A name that depends on the formula alone. Where its stem loses something, a digest follows."""
    slug = written(formula, "slug")
    stem = safe_stem(slug)
    if stem == slug and len(stem) <= MAX_NAME_BYTES and not marked:
        return stem
    digest = blake2b(notation(formula).encode(), digest_size=3).hexdigest()
    return f"{stem[: MAX_NAME_BYTES - 7].rstrip('_')}_{digest}"


class Namer:
    """Hands out names that differ from each other and from those `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in taken}

    def fresh(self, wish: str) -> str:
        name, attempt = wish[:MAX_NAME_BYTES], 1
        while name in self._taken:
            attempt += 1
            name = f"{wish[: MAX_NAME_BYTES - 6]}_{attempt}"
        self._taken.add(name)
        return name

    def feature(self, formula: Node) -> str:
        name = feature_name(formula)
        return self.fresh(feature_name(formula, marked=True) if name in self._taken else name)
