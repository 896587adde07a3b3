"""A caller's series, with its times and seasons, as a request to smooth it."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays import as_array
from .._backend import Request
from .._columns import DAY, convert
from .._errors import InvalidRequest, invalid
from .._messages import check_name, enum_value, listed, message
from .._tensors import Array
from ..v1.structure_service_pb2 import SmoothRequest, SmoothResponse, System
from .results import Smoothed, fields_of

MILLISECONDS_A_DAY = 86_400_000
DATES = (datetime.date, np.datetime64)
DURATIONS = (datetime.timedelta, np.timedelta64)


def first_of(time: Any) -> Any:
    """The first time, whose type tells dates and durations from plain numbers."""
    first: Any = next(iter(time), None) if np.iterable(time) else None
    return first.to_timestamp() if hasattr(first, "to_timestamp") else first


def time_of(series: Any, time: Any) -> Any:
    """The `time` that was given, or else a pandas index of dates or durations."""
    index = series.index if time is None and hasattr(series, "iloc") else None
    return index if isinstance(first_of(index), DATES + DURATIONS) else time


def in_days(time: Any) -> Array:
    try:
        converted = convert("time", time)
    except InvalidRequest as error:
        raise invalid("time", error.fault.problem if error.fault else "", error.reason) from None
    if converted.levels is not None:
        raise invalid("time", "holds text; convert it to dates or numbers", "INVALID_VALUE")
    return converted.values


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
        fields["period"] = np.timedelta64(period) / DAY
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
    time = time if system is not None else time_of(series, time)
    first = first_of(time)
    for name in options:
        check_name("smooth", name, list(SmoothRequest.DESCRIPTOR.fields_by_name))
    if trend is not None:
        options["trend"] = enum_value("trend", trend, "linear", "level")
    if seasons is not None:
        is_list = np.iterable(seasons) and not isinstance(seasons, Mapping | str)
        options["seasons"] = [
            season_of(place, own, isinstance(first, DATES + DURATIONS))
            for place, own in enumerate(seasons if is_list else [seasons])
        ]
    if system is not None:
        for name in system:
            check_name("system", name, list(System.DESCRIPTOR.fields_by_name))
        options["system"] = {name: listed(f"system.{name}", own) for name, own in system.items()}
    tensors = {"series": as_array("series", series)}
    if time is not None:
        tensors["time"] = in_days(time)
    return Request(message(SmoothRequest, **options), tensors), isinstance(first, DATES)


def smoothed_of(reply: SmoothResponse, has_dates: bool) -> Smoothed:
    result = Smoothed(**fields_of(reply))
    if has_dates and result.forecast_time is not None:
        moments = np.round(result.forecast_time * MILLISECONDS_A_DAY)
        result.forecast_time = moments.astype(np.int64).astype("datetime64[ms]")
    return result
