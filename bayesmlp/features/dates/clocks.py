"""The local clock of times that have a zone. People, and so the seasons, follow it and not UTC."""

import datetime
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

type Moments = NDArray[np.datetime64]
"""In UTC."""

_MINUTE = np.timedelta64(1, "m")
_SUMMER_TIME = 60  # minutes


@dataclass
class Clock:
    """That of a named `zone`; or else that of the `offsets` from UTC that training had, in minutes.

    Offsets do not tell when the clocks will change. So a new row keeps its own offset, if a change
    to or from summer time could have led to it.
    """

    zone: str | None
    offsets: list[float]

    @classmethod
    def of(cls, moments: Moments, offsets: NDArray[np.float64], zone: str | None) -> Self | None:
        """The clock of a training column, or None if UTC serves."""
        known = ~np.isnan(offsets)
        if not zone and not offsets[known].any():
            return None
        if np.ptp(moments[known]) <= np.timedelta64(1, "D"):  # too short for any season
            return None
        return cls(zone, np.unique(offsets[known]).tolist())

    def local(self, moments: Moments, offsets: NDArray[np.float64]) -> NDArray[np.datetime64]:
        """What the clock shows at each moment, or NaT where that is in doubt."""
        if self.zone:
            zoned = pd.DatetimeIndex(moments, tz="UTC").tz_convert(self.zone)
            return zoned.tz_localize(None).to_numpy()
        distances = np.abs(offsets[:, None] - self.offsets).min(axis=1)
        # A time in UTC has usually been converted, and says nothing of the local clock.
        is_local = (distances == 0) | ((distances <= _SUMMER_TIME) & (offsets != 0))
        usual = self.offsets[0] if len(self.offsets) == 1 else np.nan
        return moments + np.where(is_local, offsets, usual) * _MINUTE

    def zoned(self, local: NDArray[np.datetime64]) -> pd.DatetimeIndex:
        """Times with a zone, at which the clock shows these."""
        zone = self.zone or _fixed_zone(self.offsets[0])
        in_summer = np.ones(len(local), bool)  # of an hour that the clock shows twice
        return pd.DatetimeIndex(local).tz_localize(zone, in_summer, nonexistent="shift_forward")


def zone_name(column: pd.Series) -> str | None:
    """The name of a column's time zone, unless it has none or a fixed offset."""
    zone = getattr(column.dtype, "tz", None)
    if zone is None or zone.utcoffset(None) is not None:
        return None
    try:
        return pa.timestamp("s", zone).tz
    except (TypeError, ValueError):  # a zone with no name, whose offsets then serve
        return None


def with_offsets(moments: Moments, offsets: NDArray[np.float64]) -> pd.Series:
    """Times with the offsets that a file gave. Where those differ, pandas needs objects."""
    utc = pd.Series(moments).dt.tz_localize("UTC")
    distinct = np.unique(offsets[~np.isnan(offsets)])
    if len(distinct) == 1:
        return utc.dt.tz_convert(_fixed_zone(distinct[0]))
    parts = [utc[offsets == each].dt.tz_convert(_fixed_zone(each)) for each in distinct]
    return pd.concat([part.astype(object) for part in parts]).reindex(utc.index, fill_value=pd.NaT)


def _fixed_zone(minutes: float) -> datetime.timezone:
    return datetime.timezone(datetime.timedelta(minutes=minutes))
