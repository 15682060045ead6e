"""Giving each column of a text file its type, from all of its values.

DuckDB's own guess would round a late fraction, and pick an order for 01/02/2024 without a word.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from sqlfe.compiler.syntax import Sql, column, fill, literal, select, star
from sqlfe.errors import SourceError
from sqlfe.schema import Role
from sqlfe.sources.base import Opening
from sqlfe.sources.formats import spellings
from sqlfe.sources.formats.hints import advice
from sqlfe.sources.formats.spellings import INTEGER, MISSING_TEXT, NUMBERS, TEXT, TIMES, Spelling
from sqlfe.sources.names import is_code_like, is_key_like
from sqlfe.sources.notes import Note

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


@dataclass
class _Column:
    """`edits` are patterns with their replacements, which leave the bare number of each value.

    `counts` has, for each spelling in question, how many of the `filled` values it reads.
    """

    name: str
    seen: list[str]
    unit: str = ""
    edits: list[tuple[str, str]] = field(default_factory=list)
    filled: int = 0
    counts: dict[Spelling, int] = field(default_factory=dict)

    def text(self, missing: Sequence[str] = _MISSING) -> Sql:
        value = trimmed = fill("TRIM($x)", x=column(self.name))
        for shape, bare in self.edits if missing is _MISSING else ():
            value = fill(
                "REGEXP_REPLACE($x, $shape, $bare)", x=value, shape=literal(shape), bare=literal(bare)
            )
        words = [literal(word) for word in missing]
        return fill("CASE WHEN $x NOT IN ($missing) THEN $value END", x=trimmed, missing=words, value=value)

    def bare(self) -> list[str]:
        """The values that were seen, without their commonest unit and with plain signs. Sets the `edits`."""
        amounts = [found for found in map(_AMOUNT.fullmatch, self.seen) if found]
        units = Counter((found[1] + found[2]).strip() for found in amounts if found[0] != "0")
        values, self.unit = self.seen, max(units, key=units.__getitem__, default="")
        unit, number = re.escape(self.unit), r"[^\s\w$€£¥%]*\d[\d.,]*[-)]?"
        without_unit = (f"^(?:([-+(\u2212]?){unit} ?({number})|({number}) ?{unit}([-)]?))$", r"\1\2\3\4")
        if self.unit not in "$€£¥":
            # A bare 0.5 among values such as 50% is in doubt, so it is marked as no number.
            self.edits.append((r"^([\d.,]*[1-9][\d.,]*)$", r"\1 ?"))
        for shape, bare in [without_unit] * bool(self.unit) + [(_NEGATIVE, r"-\1\2\3")]:
            if (edited := [re.sub(shape, bare, value) for value in values]) != values:
                self.edits.append((shape, bare))
                values = edited
        return values

    @property
    def readings(self) -> list[Spelling]:
        """The first spelling that reads every value, and a rival that does too."""
        whole = [spelling for spelling, count in self.counts.items() if count == self.filled > 0]
        rivals = [s for s in whole if s.rivals and s.rivals == whole[0].rivals and s.name != whole[0].name]
        return whole[:1] + rivals[:1]


class Cells:
    """The text of the cells of `table`, held in `stored`. `label` names their file."""

    def __init__(self, into: Opening, table: str, label: str, stored: exp.Table, separator: str) -> None:
        self._engine, self._hints, self._notes = into.engine, into.hints, into.catalog.notes
        self._table, self._label, self._stored, self._separator = table, label, stored, separator

    def typed(self) -> dict[str, Sql]:
        """The SQL that reads each column."""
        columns = list(self._glance())
        # Most columns are read whole by their likeliest spelling, which spares trying the others.
        self._count(columns, likeliest=True)
        self._count(
            [each for each in columns if not each.readings or each.readings[0].rivals], likeliest=False
        )
        # One file has one decimal mark and one order of day and month: a plain column settles the others.
        habits = {each.readings[0].name for each in columns if len(each.readings) == 1}
        return {
            each.name: self._value(each, habits)
            for each in columns
            if each.filled or not re.fullmatch(r"unnamed \d+", each.name)
        }

    def _glance(self) -> Iterator[_Column]:
        head = self._engine.fetch(select({}, self._stored, first=[star()], limit=_GLANCE_ROWS))
        for name, cells in zip(head.column_names, head.columns, strict=True):
            each = _Column(name, sorted({cell.strip() for cell in cells.to_pylist() if cell} - set(_MISSING)))
            if not each.seen and len(head) == _GLANCE_ROWS:
                each.seen = self._values(each, fill("TRUE"), _GLANCE_ROWS)
            given = spellings.declared(self._hints.format(self._table, name) or "")
            bare = each.bare() if set(given) <= set(NUMBERS) else []
            each.counts = dict.fromkeys(given or spellings.resembling((*NUMBERS, *TIMES), bare), -1)
            yield each

    def _count(self, columns: Sequence[_Column], *, likeliest: bool) -> None:
        asked = [
            (each, spelling)
            for each in columns
            for spelling in ([None, *list(each.counts)[:1]] if likeliest else list(each.counts)[1:])
        ]
        counts = [
            fill("COUNT($x)", x=how.attempt(each.text()) if how else each.text()) for each, how in asked
        ]
        answers = self._engine.run(select({}, self._stored, first=counts))[0] if counts else ()
        for (each, spelling), count in zip(asked, answers, strict=True):
            if spelling:
                each.counts[spelling] = count
            else:
                each.filled = count

    def _value(self, each: _Column, habits: set[str]) -> Sql:
        given, role = self._hints.format(self._table, each.name), self._hints.role(self._table, each.name)
        if given == TEXT.name:
            return fill("NULLIF($x, '')", x=column(each.name))
        readings = each.readings
        if not readings or (readings[0] in TIMES and role not in (None, Role.TIME)):
            if each.filled and not readings and (given or role in (None, Role.NUMBER, Role.TIME)):
                self._refuse_strays(each, insist=bool(given or role))
            # Among two-letter codes, NA is Namibia or North America.
            are_codes = each.seen and all(re.fullmatch("[A-Z]{2}|APAC|EMEA|LATAM", v) for v in each.seen)
            return each.text([word for word in MISSING_TEXT if word != "NA" or not are_codes])
        spelling = self._settle(each, readings, habits)
        if each.unit or spelling.name in ("decimal comma", "day first", "month first"):
            how = f"Read as {spelling.name}" + (f", without the unit {each.unit!r}." if each.unit else ".")
            self._notes.append(Note("source", self._table, (each.name,), how))
        return fill(_WHOLE, x=each.text()) if spelling is INTEGER else spelling.read(each.text())

    def _settle(self, each: _Column, readings: list[Spelling], habits: set[str]) -> Spelling:
        usual = [spelling for spelling in readings if spelling.name in habits]
        if len(readings) == 1 or len(usual) == 1:
            return (usual or readings)[0]
        if readings[0] is spellings.PLAIN_DECIMAL and self._separator != ";":
            return readings[0]
        first, second = readings
        differ = fill("$a <> $b", a=first.attempt(each.text()), b=second.attempt(each.text()))
        for example in self._values(each, differ, 1):
            raise SourceError(
                f"Column {each.name!r} of {self._label} can be read in two ways: is {example!r} written with "
                f"{first.name} or {second.name}? Say so with {advice(self._table, each.name, second.name)}."
            )
        return first

    def _refuse_strays(self, each: _Column, insist: bool) -> None:
        """A few odd values among numbers or dates are a mistake. Many of them make the column text."""
        best = max(each.counts, key=lambda spelling: each.counts[spelling], default=None)
        if best is None or (not insist and (is_key_like(each.name) or is_code_like(each.name))):
            return
        strays = each.filled - each.counts[best]
        if not insist and strays > each.counts[best] and not spellings.doubt(each.seen):
            return
        (example,) = self._values(each, fill("$x IS NULL", x=best.attempt(each.text())), 1)
        how = f"{best.name} with the unit {each.unit!r}" if each.unit else best.name
        finding = f"{strays:,} of its {each.filled:,} values, such as {example!r}, are not written as {how}"
        share = _STRAYS_AMONG_AMOUNTS if len(each.seen) > _MANY_VALUES else _STRAYS_AMONG_CODES
        is_rare = strays <= max(_FEW_STRAYS, each.filled * share)
        # "1 day" among "2 days" is no mistake.
        is_other_unit = each.unit and _AMOUNT.fullmatch(example)
        if insist or (is_rare and not is_other_unit) or best in TIMES:
            raise SourceError(
                f"Column {each.name!r} of {self._label} is mixed: {finding}.{spellings.doubt([example])} "
                f"Correct them, or read the column as text with {advice(self._table, each.name, 'text')}."
            )
        self._notes.append(Note("caution", self._table, (each.name,), f"Read as text: {finding}."))

    def _values(self, each: _Column, condition: Sql, limit: int) -> list[str]:
        where = [fill("$x IS NOT NULL", x=each.text()), condition]
        found = self._engine.run(
            select({}, self._stored, first=[column(each.name)], where=where, limit=limit)
        )
        return [value.strip()[:80] for (value,) in found]
