"""A series' times and seasons, between a caller's types and the protocol's numbers."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import as_array
from .._columns import DATES, DURATIONS, BadColumn, number, read
from .._errors import invalid
from .._tensors import Array
from ..v1.structure_service_pb2 import Season

MILLISECONDS_A_DAY = 86_400_000


class Times(NamedTuple):
    """The times of a series, if it has any."""

    numbers: Array | None = None
    # Whether they were dates or durations, which are sent as days.
    are_days: bool = False
    are_dates: bool = False

    def restored(self, numbers: ArrayLike) -> Array:
        """Times of a reply, as dates if these were."""
        if not self.are_dates:
            return np.asarray(numbers)
        moments: Array = np.round(np.multiply(numbers, MILLISECONDS_A_DAY))
        return moments.astype(np.int64).astype("datetime64[ms]")

    def periods(self, seasons: Iterable[Season]) -> list[Any]:
        """Those of a reply, as `seasons` takes them beside these times."""
        return [timedelta(season.period) if self.are_days else season.period for season in seasons]


def times_of(series: Any, time: Any) -> Times:
    """The `time` that was given, or else a pandas index of dates or durations."""
    if time is None and not hasattr(series, "iloc"):
        return Times()
    try:
        cells = read(series.index if time is None else time)
        are_days = cells.holds(*DATES, *DURATIONS)
        if time is None and not are_days:
            return Times()
        if cells.holds(str):
            raise BadColumn("holds text; convert it to dates or numbers")
        return Times(as_array("time", cells.numbers()), are_days, are_days and cells.holds(*DATES))
    except BadColumn as problem:
        raise invalid("time", str(problem), "INVALID_VALUE") from None


def seasons_of(seasons: Any, are_days: bool) -> list[dict[str, Any]]:
    """From one season or several."""
    is_list = np.iterable(seasons) and not isinstance(seasons, Mapping | str)
    listed = seasons if is_list else [seasons]
    return [season_of(place, season, are_days) for place, season in enumerate(listed)]


def season_of(place: int, season: Any, are_days: bool) -> dict[str, Any]:
    """From a period, or a dict of the period and the harmonics."""
    fields = dict(season) if isinstance(season, Mapping) else {"period": season}
    period = fields.get("period")
    # Beside dates, 24 could mean that many steps or that many days.
    if isinstance(period, DURATIONS) != are_days:
        wanted = (
            "a duration, such as timedelta(days=1), since the times are dates"
            if are_days
            else "a number, since the times are no dates"
        )
        raise invalid(f"seasons[{place}].period", f"is {period!r:.60}; it must be {wanted}")
    if isinstance(period, DURATIONS):
        try:
            fields["period"] = number(period)
        except BadColumn as problem:
            raise invalid(f"seasons[{place}].period", str(problem)) from None
    return fields
