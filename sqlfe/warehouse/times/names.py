"""What the name of a time column says of it. Names only break the ties that the data leaves."""

import re
from collections.abc import Sequence
from enum import IntEnum

from sqlfe.schema import Role, Table
from sqlfe.sources.names import KEY_WORDS, MOVING, words


class Phase(IntEnum):
    """The point in a row's life that a time's name suggests. The lowest one present dates the table."""

    OWN = 0
    UNKNOWN = 1
    LOADED = 2
    LATER = 3
    UPDATED = 4
    PLANNED = 5
    ENDED = 6
    INHERITED = 7
    BIRTH = 8


_PHASES = {
    Phase.BIRTH: r"birth|^dob$|^born$",
    Phase.LOADED: r"^(load|ingest|etl|sync|import|extract|known|fivetran|airbyte)",
    Phase.UPDATED: MOVING,
    Phase.ENDED: r"^(delet|clos|cancel|churn|terminat|death|died|dod$|end(ed|date|time)?$|until|to$)",
    Phase.PLANNED: r"^(due|expir|sched|plan(ned)?$|expect|estimat|promis|commit|requir|next|deadline"
    r"|renew|eta$)",
    Phase.LATER: r"^(ship|deliver|receipt|receiv|paid|return|refund"
    r"|resol|complet|finish|approv|settl|drop|arriv|left$|stop)",
    Phase.INHERITED: r"^(first|since|previou|prev$|prior|original)",
}
_OWN = re.compile(
    r"(creat|insert|occur|plac|open|record|event|start|begin|effective|valid|from|snapshot|a[st]$|o[fn]$|asof|utc$"
    r"|date|time|stamp|ts$|dt$|day$|.$)"
)
_TERMS = frozenset({"contract", "lease", "term", "policy", "warranty", "trial"})


def names_a_plan(name: str) -> bool:
    """Such as `due_date`, `promised_at` and `contract_end`."""
    parts = words(name)
    ends_term = _TERMS.intersection(parts) and {"end", "until"}.intersection(parts)
    return bool(ends_term) or any(re.search(_PHASES[Phase.PLANNED], word) for word in parts)


def names_a_snapshot(name: str) -> bool:
    return bool(re.search("cutoff|asof|snapshot", "".join(words(name))))


def likely_cutoff(table: Table) -> str | None:
    """The time column that most looks like the moment at which each row is to be judged."""
    phases = {f.name: phase_of(f.name, table.name, ()) for f in table.fields if f.role is Role.TIME}
    named = [name for name in phases if names_a_snapshot(name)]
    others = sorted((name for name in phases if phases[name] is not Phase.BIRTH), key=phases.__getitem__)
    return next((name for name in (*named, table.time, *others) if name in others), None)


def phase_of(name: str, table: str, parents: Sequence[str]) -> Phase:
    own = "".join(words(table))
    # What repeats the table's name says nothing: shipped_at is the very time of a shipment.
    parts = [word for word in words(name) if len(word) < 4 or word[:4] not in own or word == "birth"]
    parts = [word for word in parts if word not in KEY_WORDS]
    for phase, pattern in _PHASES.items():
        if any(re.search(pattern, word) for word in parts):
            return phase
    if any(words(parent)[-1:] == (word,) for parent in parents for word in parts):
        return Phase.INHERITED
    return Phase.OWN if all(_OWN.match(word) for word in parts) else Phase.UNKNOWN
