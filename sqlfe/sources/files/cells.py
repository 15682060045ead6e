"""Giving each column of a text file its type, from all of its values.

DuckDB's own guess would round a late fraction, pick an order for 01/02/2024, and read 1.5 as 15 among decimal
commas, without a word. Other libraries cannot serve, as an export must repeat the reading in SQL.
"""

import re
from collections.abc import Sequence
from itertools import filterfalse, islice
from statistics import mode

from sqlglot import exp

from sqlfe.compiler.syntax import Sql, column, fill, literal, select, star
from sqlfe.errors import SourceError
from sqlfe.schema import Role
from sqlfe.sources.base import Opening
from sqlfe.sources.formats import spellings
from sqlfe.sources.formats.hints import advice
from sqlfe.sources.formats.spellings import INTEGER, MISSING_TEXT, NUMBERS, TEXT, TIMES, Spelling
from sqlfe.sources.names import is_code_like, is_key_like
from sqlfe.sources.notes import Note, Topic

# These can be real words, so they mean "missing" only among numbers and dates.
_MISSING = (
    *MISSING_TEXT,
    *("na", "Null", "None", "none", "NaT", "-", "--", "?", ".", "0000-00-00", "0000-00-00 00:00:00"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_AMOUNT = re.compile(r"[-+(\u2212]?([$€£¥]?) ?[-+(\u2212]?\d[\d.,]*[-)]?( ?[%$€£¥]| [A-Za-z°µ/]{1,5}|)[-)]?")
# Accountants write (35) and 35- for -35, and typesetters have a minus of their own.
_NEGATIVE = r"^(?:\(([\d.,]+)\)|([\d.,]+)-|" + "\u2212" + r"([\d.,]+))$"
_GLANCE_ROWS = 500
# Words among numbers of many values are mistakes. Among few they may be codes too, such as 1, 2, 3 and "4+".
_MANY_VALUES, _FEW_STRAYS, _STRAYS_AMONG_AMOUNTS, _STRAYS_AMONG_CODES = 50, 2, 0.1, 0.002
# A cast alone would round a fraction in a row that is added after the export was written.
_WHOLE = "CASE WHEN CONTAINS($x, '.') THEN ERROR('Not a whole number: ' || $x) ELSE CAST($x AS BIGINT) END"


def typed(into: Opening, table: str, label: str, stored: exp.Table, separator: str = ",") -> dict[str, Sql]:
    """The SQL that reads each column of `table`, whose text is held in `stored`. `label` names its file."""
    head = into.engine.fetch(select({}, stored, first=[star()], limit=_GLANCE_ROWS)).to_pydict()
    columns = [_Column(into, table, label, stored, name, cells) for name, cells in head.items()]
    # One file has one decimal mark and one order of day and month: a plain column settles the others.
    habits = {each.readings[0].name for each in columns if len(each.readings) == 1}
    return {
        each.name: each.value(habits, separator)
        for each in columns
        if each.seen or not re.fullmatch(r"unnamed \d+", each.name)
    }


class _Column:
    """`seen` has some of its values. `_counts` has how many each spelling read, if that was not all."""

    def __init__(
        self, into: Opening, table: str, label: str, stored: exp.Table, name: str, head: list
    ) -> None:
        self.name, self._into, self._table, self._label, self._stored = name, into, table, label, stored
        self._given, self._role = into.hints.format(table, name), into.hints.role(table, name)
        self._text, self._unit = _present(name, _MISSING), ""
        self.seen = sorted({cell.strip() for cell in head if cell} - set(_MISSING))
        if not self.seen and len(head) == _GLANCE_ROWS:
            self.seen = self._values(fill("TRUE"), _GLANCE_ROWS)
        declared = spellings.declared(self._given or "")
        bare = self._strip_amounts() if set(declared) <= set(NUMBERS) else []
        self._counts: dict[Spelling, int] = {}
        self.readings = self._readings(declared or spellings.resembling((*NUMBERS, *TIMES), bare))

    def _readings(self, likely: list[Spelling]) -> list[Spelling]:
        """The first spelling that reads every value, and a rival that does too."""
        for first in likely if self.seen else ():
            counts = [fill("COUNT($x)", x=x) for x in (self._text, first.attempt(self._text))]
            ((self._filled, read),) = self._into.engine.run(select({}, self._stored, first=counts))
            if read == self._filled:
                rivals = (s for s in likely if s.rivals and s.rivals == first.rivals and s.name != first.name)
                return [first, *islice(filterfalse(self._stray, rivals), 1)]
            self._counts[first] = read
        return []

    def _strip_amounts(self) -> list[str]:
        """Take the commonest unit off the text and make its signs plain. Gives what is left of `seen`."""
        amounts = filter(None, map(_AMOUNT.fullmatch, self.seen))
        self._unit = mode([(found[1] + found[2]).strip() for found in amounts if found[0] != "0"] or [""])
        unit, number = re.escape(self._unit), r"[^\s\w$€£¥%]*\d[\d.,]*[-)]?"
        without_unit = (f"^(?:([-+(\u2212]?){unit} ?({number})|({number}) ?{unit}([-)]?))$", r"\1\2\3\4")
        if self._unit not in "$€£¥":
            # A bare 0.5 among values such as 50% is in doubt, so it is marked as no number.
            self._text = _replaced(self._text, r"^([\d.,]*[1-9][\d.,]*)$", r"\1 ?")
        values = self.seen
        for shape, bare in [without_unit] * bool(self._unit) + [(_NEGATIVE, r"-\1\2\3")]:
            if (edited := [re.sub(shape, bare, value) for value in values]) != values:
                self._text, values = _replaced(self._text, shape, bare), edited
        return values

    def value(self, habits: set[str], separator: str) -> Sql:
        if self._given == TEXT.name:
            return fill("NULLIF($x, '')", x=column(self.name))
        if not self.readings or (self.readings[0] in TIMES and self._role not in (None, Role.TIME)):
            if self._counts and not self.readings:
                self._refuse_strays()
            # Among two-letter codes, NA is Namibia or North America.
            are_codes = self.seen and all(re.fullmatch("[A-Z]{2}|APAC|EMEA|LATAM", v) for v in self.seen)
            return _present(self.name, [word for word in MISSING_TEXT if word != "NA" or not are_codes])
        spelling = self._settle(habits, separator)
        if self._unit or spelling.name in ("decimal comma", "day first", "month first"):
            without = f", without the unit {self._unit!r}" if self._unit else ""
            self._note("source", f"Read as {spelling.name}{without}.")
        return fill(_WHOLE, x=self._text) if spelling is INTEGER else spelling.read(self._text)

    def _settle(self, habits: set[str], separator: str) -> Spelling:
        usual = [spelling for spelling in self.readings if spelling.name in habits]
        if len(usual) == 1:
            return usual[0]
        first, second = self.readings
        if first is spellings.PLAIN_DECIMAL and separator != ";":
            return first
        differ = fill("$a <> $b", a=first.attempt(self._text), b=second.attempt(self._text))
        for example in self._values(differ, 1):
            raise SourceError(
                f"Column {self.name!r} of {self._label} can be read in two ways: is {example!r} written with "
                f"{first.name} or {second.name}? Say so with {advice(self._table, self.name, second.name)}."
            )
        return first

    def _refuse_strays(self) -> None:
        """A few odd values among numbers or dates are a mistake. Many of them make the column text."""
        best = max(self._counts, key=self._counts.__getitem__)
        strays = self._filled - self._counts[best]
        insist = self._given or self._role in (Role.NUMBER, Role.TIME)
        is_text = self._role or is_key_like(self.name) or is_code_like(self.name)
        if not insist and (is_text or (strays > self._counts[best] and not spellings.doubt(self.seen))):
            return
        (example,) = self._stray(best)
        how = f"{best.name} with the unit {self._unit!r}" if self._unit else best.name
        finding = f"{strays:,} of its {self._filled:,} values, such as {example!r}, are not written as {how}"
        share = _STRAYS_AMONG_AMOUNTS if len(self.seen) > _MANY_VALUES else _STRAYS_AMONG_CODES
        is_rare = strays <= max(_FEW_STRAYS, self._filled * share)
        # "1 day" among "2 days" is no mistake.
        is_other_unit = self._unit and _AMOUNT.fullmatch(example)
        if insist or (is_rare and not is_other_unit) or best in TIMES:
            raise SourceError(
                f"Column {self.name!r} of {self._label} is mixed: {finding}.{spellings.doubt([example])} "
                f"Correct them, or read the column as text with {advice(self._table, self.name, 'text')}."
            )
        self._note("caution", f"Read as text: {finding}.")

    def _note(self, topic: Topic, text: str) -> None:
        self._into.catalog.notes.append(Note(topic, self._table, (self.name,), text))

    def _stray(self, spelling: Spelling) -> list[str]:
        return self._values(fill("$x IS NULL", x=spelling.attempt(self._text)), 1)

    def _values(self, condition: Sql, limit: int) -> list[str]:
        where = [fill("$x IS NOT NULL", x=self._text), condition]
        query = select({}, self._stored, first=[column(self.name)], where=where, limit=limit)
        return [value.strip()[:80] for (value,) in self._into.engine.run(query)]


def _present(name: str, missing: Sequence[str]) -> Sql:
    # With a list of words after IN, DuckDB takes ten times as long over 200 columns.
    template = "CASE WHEN NOT REGEXP_FULL_MATCH(TRIM($x), $missing) THEN TRIM($x) END"
    return fill(template, x=column(name), missing=literal("|".join(map(re.escape, missing))))


def _replaced(text: Sql, shape: str, bare: str) -> Sql:
    return fill("REGEXP_REPLACE($x, $shape, $bare)", x=text, shape=literal(shape), bare=literal(bare))
