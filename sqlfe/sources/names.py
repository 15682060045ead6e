"""What the name of a table or column hints at, and which names SQL cannot tell apart."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from sqlfe.errors import SourceError

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\x00-\x7f]+")
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman", "staff": "staff"}
_PLURALS = (
    (r"(?<=..)ies$", "y"),
    (r"(ss|x|ch|sh|tus|bus|pus)es$", r"\1"),
    (r"(?<=.[^su])s$", ""),
    (r"ie$", "y"),
)

KEY_WORDS = frozenset({"id", "key", "uuid", "guid", "pk", "fk", "sk", "uid", "identifier"})
CODE_WORDS = frozenset(
    [
        "code",
        "cd",
        "ref",
        "zip",
        "zipcode",
        "postcode",
        "postalcode",
        "upc",
        "ean",
        "sku",
        "isbn",
        "gtin",
        "barcode",
        "fips",
        "ssn",
        "phone",
        "mcc",
        "naics",
        "iban",
    ]
)
SERIAL_WORDS = frozenset({"no", "nr", "nbr", "num", "number"})
_PERIODS = {"year", "yr", "season", "semester", "quarter", "month", "week", "day", "period"}
_CALENDARS = {"fiscal", "calendar", "academic", "school", "report", "reporting"}
# How the words begin that name a time which moves on, such as updated_at and last_order_date.
MOVING = r"^(updat|modif|chang|edit(ed)?$|last|latest|recent|final$)"
# Ordinary words that merely end like a key, as "custkey" and "userid" do.
_NOT_KEYS = re.compile(
    r"(pa|la|sa|ma|val|sol|liqu|flu|lip|rap|hum|hybr|gr|vo|ac|morb|o|cov|madr|dav|orch|pyram|viv|rig)id$"
    r"|^(a|b|d|k|l|m|r|squ|sk|am|ar|av|over?b|forb|outb)id$|^(tur|mon|hoc|joc|don|whis)key$|^(en|de|uni)code$"
)


@lru_cache(maxsize=65_536)
def words(name: str) -> tuple[str, ...]:
    """The lower-case, singular words of a name, with a key's ending split off.

    >>> words("ShipToAddresses"), words("o_custkey"), words("amount_paid")
    (('ship', 'to', 'address'), ('o', 'cust', 'key'), ('amount', 'paid'))
    """
    found = [_singular(word.lower()) for word in _WORD.findall(name)]
    if found and found[-1] not in KEY_WORDS | CODE_WORDS and not _NOT_KEYS.search(found[-1]):
        glued = re.fullmatch(r"(.+?)(id|key|code)", found[-1])
        found[-1:] = [_singular(glued[1]), glued[2]] if glued else found[-1:]
    return tuple(found)


def _singular(word: str) -> str:
    for ending, replacement in _PLURALS:
        if re.search(ending, word):
            return re.sub(ending, replacement, word)
    return _IRREGULAR.get(word, word)


def _plain(name: str) -> list[str]:
    return [word for word in words(name) if not word.isdigit()]


def is_key_like(name: str) -> bool:
    """Such as `id`, `customer_id`, `id_client`, `SK_ID_CURR` and `o_custkey`, but not `key_count`."""
    parts = _plain(name)
    if (
        not parts
        or parts[0] in {"n", "num", "count", "has", "ha", "is"}
        or name.lower().endswith(("ids", "keys"))
    ):
        return False
    return parts[-1] in KEY_WORDS or (parts[0] in {"id", "fk", "pk", "sk"} and parts[-1] != "count")


def is_code_like(name: str) -> bool:
    """Such as `zip`, `coupon_upc` and `account_no`: numbers that stand for something and measure nothing."""
    parts = _plain(name)
    if not parts or parts[0] in {"n", "num", "number", "count", "line"} or name.lower().endswith("s"):
        return False
    return parts[-1] in CODE_WORDS or (len(parts) > 1 and parts[-1] in {"no", "nr", "nbr"})


def is_time_like(name: str) -> bool:
    """Such as `ts`, `order_date` and `created`: worth a look at whether its values are times."""
    parts = _plain(name)
    return bool(parts) and (
        names_a_moment(name)
        or parts[-1] in {"time", "day", "t", "when", "on", "created", "updated", "occurred", "modified"}
        or bool({"date", "timestamp", "ts", "epoch", "unix", "unixtime", "cutoff"} & set(parts))
    )


def names_a_moving_time(name: str) -> bool:
    """Such as `updated_at` and `lastLogin`: overwritten each time that the thing happens again."""
    return any(re.search(MOVING, word) for word in words(name))


def names_a_period(name: str) -> bool:
    """Such as `year`, `yearID`, `week_no` and `fiscal_quarter`, but not `birth_year` or `days`."""
    parts = [word for word in _plain(name) if word not in KEY_WORDS | SERIAL_WORDS | _CALENDARS]
    is_count = name.lower().endswith("s") or name.lower().startswith("num")
    return bool(parts) and set(parts) <= _PERIODS and not is_count


def names_a_moment(name: str) -> bool:
    """Such as `created_at` and `date_id`, but not `lap_time` or `days_to_date`: surely a time."""
    parts = [word for word in _plain(name) if word not in KEY_WORDS]
    if not parts or {"to", "since", "is", "per", "num", "n"} & set(parts):
        return False
    last = parts[-1]
    return (
        last in {"ts", "dt", "epoch", "cutoff", "asof"}
        or (
            last.endswith(("date", "datetime", "timestamp"))
            and not re.search("(up|candi|vali|man)date$", last)
        )
        or parts[-2:] in (["as", "of"], ["event", "time"])
        or (last in ("at", "on") and (last == "at" or parts[-2:][0].endswith("ed")) and len(parts) > 1)
    )


def refuse_clashes(names: Iterable[str], subject: str) -> None:
    """DuckDB ignores case, and would silently rename or replace one of two such names."""
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise SourceError(
                f"{subject} {seen[name.lower()]!r} and {name!r}, which SQL cannot tell apart. Rename one."
            )
        seen[name.lower()] = name


def folded(name: str) -> str:
    """`name` without its case, and with each accent written in one way: macOS stores them apart.

    >>> folded("Cafe\\u0301") == folded("CAFÉ")
    True
    """
    return unicodedata.normalize("NFC", name).casefold()
