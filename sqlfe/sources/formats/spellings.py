"""The ways in which dates and numbers get written down, and the SQL that reads each."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlfe.compiler.syntax import Sql, fill, literal
from sqlfe.sources.formats.time_units import TIME_UNITS


class Spelling(NamedTuple):
    """Text that matches `shape` is read by `template`. Spellings that are `rivals` can disagree on it."""

    name: str
    shape: str
    template: str
    rivals: str = ""
    patterns: tuple[str, ...] = ()

    def read(self, text: Sql) -> Sql:
        return self._filled(self.template, text)

    def attempt(self, text: Sql) -> Sql:
        """Like `read`, but NULL for text that it cannot read."""
        lenient = self.template.replace("CAST(", "TRY_CAST(").replace("STRPTIME(", "TRY_STRPTIME(")
        return fill(
            "CASE WHEN REGEXP_MATCHES($x, $shape) THEN $value END",
            x=text,
            shape=literal(f"(?i)^(?:{self.shape})$"),
            value=self._filled(lenient, text),
        )

    def resembles(self, text: str) -> bool:
        return bool(re.fullmatch(self.shape, text, re.IGNORECASE | re.ASCII))

    def _filled(self, template: str, text: Sql) -> Sql:
        patterns = [literal(pattern) for pattern in self.patterns]
        return fill(
            template.replace("[$patterns]", "$patterns") if len(patterns) == 1 else template,
            x=text,
            patterns=patterns[0] if len(patterns) == 1 else patterns,
        )


MISSING_TEXT = ("", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "\\N", "#N/A", "<NA>")

_ISO_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# Spreadsheets take the years 30 to 68 for 19xx, and strptime for 20xx. On the others they agree.
_SHORT_YEAR = r"([0-27-9]\d|69)"
_DOUBTFUL_YEAR = re.compile(r"(\d\d?/\d\d?/|\d\d?-[a-z]{3}-)([3-5]\d|6[0-8])( .*)?", re.IGNORECASE)
_DAY, _MOMENT = "CAST(STRPTIME($x, [$patterns]) AS DATE)", "STRPTIME($x, [$patterns])"
# What strptime may be given for each field. Unchecked, it would read 01/02/24 with %Y as the year 24.
_FIELDS = {"%d": r"\d\d?", "%m": r"\d\d?", "%b": "[a-z]{3,9}", "%Y": r"\d{4}", "%y": _SHORT_YEAR, ".": "[.]"}


def _dates(name: str, *forms: str, rivals: str = "") -> Iterator[Spelling]:
    """Each form as a day, and with a clock. Between spaces, a month's name may be in full."""
    for form in forms:
        shape = re.sub(r"%.|\.", lambda field: _FIELDS[field[0]], form)
        days = (form, form.replace("%b", "%B")) if " " in form else (form,)
        moments = tuple(day + clock for day in days for clock in _CLOCKS)
        yield Spelling(name, shape, _DAY, rivals, days)
        yield Spelling(name, f"({shape})( {_CLOCK}( [ap]m)?)?", _MOMENT, rivals, moments)


ISO_TIMES = (
    Spelling("ISO date", _ISO_DAY, "CAST($x AS DATE)"),
    Spelling("ISO timestamp", f"{_ISO_DAY}([ T]{_CLOCK})?", "CAST($x AS TIMESTAMP)"),
    Spelling(
        "ISO timestamp with zone",
        rf"{_ISO_DAY}[ T]{_CLOCK}(Z| UTC|[+-]\d\d(:?\d\d)?)",
        "CAST($x AS TIMESTAMPTZ)",
    ),
)
TIMES = (
    *ISO_TIMES,
    # Two digits between dots or dashes are as likely a version or a code, so only slashes take short years.
    *_dates("day first", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d/%m/%y", rivals="order"),
    *_dates("month first", "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", rivals="order"),
    *_dates("month by name", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y"),
)
# Text that is evidently a date or a month, whether or not a spelling above reads it.
DATE_LIKE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?(/\d\d?/|-[a-z]{3}-)\d\d)([ T,].*)?"
    r"|(19|20)\d\d[-/](0\d|1[012])|\d{8}T\d{4}.*"
    r"|(?=.{0,24}\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(?=.*\b(19|20)\d\d\b)(?=.*\b\d\d?\b).{9,35}",
    re.IGNORECASE,
)

_SPACE = "[ \u00a0\u202f\u2019]"
_EXPONENT = r"(e[+-]?\d+)?"
INTEGER = Spelling("integer", r"[+-]?(0|[1-9]\d*)", "CAST($x AS BIGINT)")
TEXT = Spelling("text", r"(?s:.*)", "$x")
PLAIN_DECIMAL = Spelling(
    "decimal point", rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|inf(inity)?)", "CAST($x AS DOUBLE)", "mark"
)
NUMBERS = (
    INTEGER,
    # Leading zeros, or more digits than an integer holds, make a code.
    Spelling("digits", r"\d+", "$x"),
    PLAIN_DECIMAL,
    Spelling(
        "decimal point",
        rf"[+-]?(\d+|[1-9]\d?\d?((,|{_SPACE})\d{{3}})+)(\.\d+)?",
        f"CAST(REGEXP_REPLACE($x, ',|{_SPACE}', '', 'g') AS DOUBLE)",
        "mark",
    ),
    Spelling(
        "decimal comma",
        rf"[+-]?(\d+|[1-9]\d?\d?((\.|{_SPACE})\d{{3}})+)(,\d+)?{_EXPONENT}",
        f"CAST(REPLACE(REGEXP_REPLACE($x, '[.]|{_SPACE}', '', 'g'), ',', '.') AS DOUBLE)",
        "mark",
    ),
    Spelling("boolean", "true|false", "CAST($x AS BOOLEAN)"),
)


FORMATS = tuple(
    dict.fromkeys([*(kind.name for kind in (TEXT, *NUMBERS, *TIMES)), *(c.name for c in TIME_UNITS)])
)


def declared(name: str) -> list[Spelling]:
    """The spellings of text that a user means by a format's name, or by a strptime pattern."""
    if "%" in name:
        has_clock = re.search("%-?[HIMScTXz]", name)
        return [Spelling(name, TEXT.shape, _MOMENT if has_clock else _DAY, patterns=(name,))]
    return [spelling for spelling in (TEXT, *NUMBERS, *TIMES) if spelling.name == name]


def doubt(values: Iterable[str]) -> str:
    """A sentence, with a space before it, if one of the dates leaves its century open.

    >>> doubt(["5-Jan-99", "14-Mar-65"])
    " '14-Mar-65' may be in 1965 or 2065: write the years in full."
    """
    for found in filter(None, map(_DOUBTFUL_YEAR.fullmatch, values)):
        return f" {found[0]!r} may be in 19{found[2]} or 20{found[2]}: write the years in full."
    return ""


def resembling(spellings: Iterable[Spelling], values: Iterable[str]) -> list[Spelling]:
    """The spellings that some of the values could be in. Values of one shape are tried once."""
    shapes = {re.sub("[2-9]", "1", value) for value in values}
    return [spelling for spelling in spellings if any(map(spelling.resembles, shapes))]
