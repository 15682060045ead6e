"""Names, values and counts as they are printed."""


def printable(text: object) -> str:
    r"""`text` with control and invisible characters spelt out, so that a terminal cannot act on them.

    >>> printable("a\x1b[2Jé")
    'a\\x1b[2Jé'
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def counted(number: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
