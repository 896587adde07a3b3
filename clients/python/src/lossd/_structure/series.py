"""A caller's series, with its times and seasons, as a request to smooth it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays import as_array
from .._backend import Request
from .._columns import DATES, DURATIONS, BadColumn, Cells, number, read
from .._errors import invalid
from .._messages import check_name, enum_value, listed, message
from .._tensors import Array
from ..v1.structure_service_pb2 import SmoothRequest, SmoothResponse, System
from .results import Smoothed, fields_of

MILLISECONDS_A_DAY = 86_400_000


def times_of(series: Any, time: Any) -> Cells | None:
    """The `time` that was given, or else a pandas index of dates or durations."""
    if time is None and hasattr(series, "iloc"):
        index = read(series.index)
        return index if index.holds(*DATES, *DURATIONS) else None
    return None if time is None else read(time)


def in_days(times: Cells) -> Array:
    if times.holds(str):
        raise BadColumn("holds text; convert it to dates or numbers")
    return as_array("time", times.numbers())


def season_of(place: int, season: Any, is_dated: bool) -> dict[str, Any]:
    """From a period, or a dict of the period and the harmonics."""
    fields = dict(season) if isinstance(season, Mapping) else {"period": season}
    period = fields.get("period")
    # Beside dates, 24 could mean that many steps or that many days.
    if isinstance(period, DURATIONS) != is_dated:
        wanted = (
            "a duration, such as timedelta(days=1), since the times are dates"
            if is_dated
            else "a number, since the times are no dates"
        )
        raise invalid(f"seasons[{place}].period", f"is {period!r:.60}; it must be {wanted}")
    if isinstance(period, DURATIONS):
        try:
            fields["period"] = number(period)
        except BadColumn as problem:
            raise invalid(f"seasons[{place}].period", str(problem)) from None
    return fields


def smoothing(
    series: Any,
    time: Any = None,
    *,
    trend: str | None = None,
    seasons: Any = None,
    system: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[Request, bool]:
    """The request, and whether its times are dates."""
    try:
        times = times_of(series if system is None else None, time)
        tensors = {} if times is None else {"time": in_days(times)}
    except BadColumn as problem:
        raise invalid("time", str(problem), "INVALID_VALUE") from None
    has_dates = times is not None and times.holds(*DATES)
    is_dated = has_dates or (times is not None and times.holds(*DURATIONS))
    for name in options:
        check_name("smooth", name, list(SmoothRequest.DESCRIPTOR.fields_by_name))
    if trend is not None:
        options["trend"] = enum_value("trend", trend, "linear", "level")
    if seasons is not None:
        is_list = np.iterable(seasons) and not isinstance(seasons, Mapping | str)
        options["seasons"] = [
            season_of(place, own, is_dated)
            for place, own in enumerate(seasons if is_list else [seasons])
        ]
    if system is not None:
        for name in system:
            check_name("system", name, list(System.DESCRIPTOR.fields_by_name))
        options["system"] = {name: listed(f"system.{name}", own) for name, own in system.items()}
    tensors["series"] = as_array("series", series)
    return Request(message(SmoothRequest, **options), tensors), has_dates


def smoothed_of(reply: SmoothResponse, has_dates: bool) -> Smoothed:
    result = Smoothed(**fields_of(reply))
    if has_dates and result.forecast_time is not None:
        moments = np.round(result.forecast_time * MILLISECONDS_A_DAY)
        result.forecast_time = moments.astype(np.int64).astype("datetime64[ms]")
    return result
