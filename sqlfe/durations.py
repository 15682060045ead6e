"""Lengths of time and moments, as users write them."""

import re
from datetime import UTC, date, datetime, timedelta

from sqlfe.errors import TaskError

Duration = str | timedelta
Moment = str | date | datetime

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), timedelta(seconds=1)),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), timedelta(minutes=1)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), timedelta(hours=1)),
    **dict.fromkeys(("d", "day", "days"), timedelta(days=1)),
    **dict.fromkeys(("w", "week", "weeks"), timedelta(weeks=1)),
}
_TERM = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([a-z]+) *")
_LONGEST = timedelta(days=365_000)


def parse_duration(value: Duration) -> timedelta:
    """A fixed length of time, zero or more. Months and years have no fixed length and are refused.

    >>> parse_duration("30 days") == parse_duration("4w 2d") == timedelta(days=30)
    True
    """
    seconds = value.total_seconds() if isinstance(value, timedelta) else _seconds(value)
    if not 0 <= seconds <= _LONGEST.total_seconds():
        raise TaskError(f"The duration {value!r} must lie between zero and {_LONGEST.days:,} days.")
    return value if isinstance(value, timedelta) else timedelta(seconds=seconds)


def parse_moment(value: Moment) -> datetime:
    """A time without a zone. One that has a zone is given in UTC.

    >>> str(parse_moment("2024-03-01 09:00+02:00"))
    '2024-03-01 07:00:00'
    """
    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) else value.isoformat())
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (AttributeError, OverflowError, ValueError) as error:
        raise TaskError(
            f"Cannot read {value!r} as a time. Write it as '2024-03-01' or '2024-03-01 09:00'."
        ) from error


def _seconds(value: object) -> float:
    text = value.strip().lower() if isinstance(value, str) else ""
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit not in _UNITS for _, unit in terms):
        raise TaskError(
            f"Cannot read {value!r} as a duration. Write a number and a unit (s, min, h, d or w), "
            "such as '30d' or '12 hours'. Give months and years in days."
        )
    return sum(float(number) * _UNITS[unit].total_seconds() for number, unit in terms)
