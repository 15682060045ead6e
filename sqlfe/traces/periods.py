"""Times that name a period and not an instant."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlfe.schema import Period

# So many distinct times are needed before their falling on one weekday or on whole hours is no accident.
_LEAST_WEEKS = 5
_LEAST_HOURS = 12


class Calendar(NamedTuple):
    """Periods of so many `days` or `months`, of which one begins `offset` days after 1 January 1970."""

    period: Period
    days: int = 0
    months: int = 0
    offset: int = 0

    def places(self, days: np.ndarray, zone: str | None) -> np.ndarray:
        """Each time as the number of its period, plus the share of that which has passed.

        A date stands for its noon, so that dates are spread about the middle of a period too.
        """
        if zone:
            days = np.where(np.isnan(days), np.nan, _local(np.nan_to_num(days), zone) / 86_400e6)
        days = days + 0.5 * (not np.any(days > np.floor(days)))
        if self.days or np.isnan(days).all():
            return (days - self.offset) / (self.days or 1)
        ends = np.floor([np.nanmin(days), np.nanmax(days)]).astype("datetime64[D]").astype("datetime64[Y]")
        starts = np.arange(ends[0], ends[1] + 2, self.months, dtype="datetime64[M]").astype("datetime64[D]")
        return np.interp(days, starts.astype(float), np.arange(len(starts)))


# Shortest first. A week begins on Monday or on Sunday.
CALENDARS = (
    Calendar(Period.DAY, days=1),
    Calendar(Period.WEEK, days=7, offset=4),
    Calendar(Period.WEEK, days=7, offset=3),
    Calendar(Period.MONTH, months=1),
    Calendar(Period.QUARTER, months=3),
    Calendar(Period.YEAR, months=12),
)


def _local(days: np.ndarray, zone: str | None) -> np.ndarray:
    """Microseconds on the zone's clock, in whole milliseconds."""
    micros = np.round(days * 86_400e3).astype(np.int64) * 1_000
    if zone:
        micros = pc.local_timestamp(pa.array(micros, pa.timestamp("us", zone))).cast(pa.int64()).to_numpy()
    return micros


def period_of(days: np.ndarray, zone: str | None = None) -> Period | None:
    """The longest period at whose start all the times lie, in their own zone."""
    micros = _local(np.unique(days), zone)
    hours, rest = np.divmod(micros, 3_600_000_000)
    if not len(micros) or rest.any():
        return None
    if (hours % 24).any():
        return Period.HOUR if len(hours) >= _LEAST_HOURS and np.median(np.diff(hours)) == 1 else None
    dates = (hours // 24).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    if len(dates) > 1 and (months == dates).all():
        counted = months.astype(np.int64)
        is_quarterly = len(dates) > 2 and not (counted % 3).any()
        return Period.YEAR if not (counted % 12).any() else Period.QUARTER if is_quarterly else Period.MONTH
    steps = np.diff(hours // 24)
    is_weekly = len(dates) >= _LEAST_WEEKS and not (steps % 7).any() and np.median(steps) == 7
    return Period.WEEK if is_weekly else Period.DAY
