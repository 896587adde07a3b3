"""A caller's series, with its times and seasons, as a request to smooth it."""

from collections.abc import Mapping
from typing import Any

from .._arrays import as_array
from .._backend import Request
from .._messages import check_name, enum_value, listed, message
from ..v1.structure_service_pb2 import SmoothRequest, SmoothResponse, System
from .results import Smoothed, fields_of
from .times import Times, seasons_of, times_of


def smoothing(
    series: Any,
    time: Any = None,
    *,
    trend: str | None = None,
    seasons: Any = None,
    system: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[Request, Times]:
    """The request, and the kind of its times."""
    times = times_of(series if system is None else None, time)
    tensors = {} if times.numbers is None else {"time": times.numbers}
    for name in options:
        check_name("smooth", name, list(SmoothRequest.DESCRIPTOR.fields_by_name))
    if trend is not None:
        options["trend"] = enum_value("trend", trend, "linear", "level")
    if seasons is not None:
        options["seasons"] = seasons_of(seasons, times.are_days)
        if not options["seasons"] and system is None:
            options["no_seasons"] = True
    if system is not None:
        for name in system:
            check_name("system", name, list(System.DESCRIPTOR.fields_by_name))
        options["system"] = {name: listed(f"system.{name}", own) for name, own in system.items()}
    tensors["series"] = as_array("series", series)
    return Request(message(SmoothRequest, **options), tensors), times._replace(numbers=None)


def smoothed_of(reply: SmoothResponse, times: Times) -> Smoothed:
    result = Smoothed(**fields_of(reply))
    result.seasons = times.periods(reply.seasons)
    if result.forecast_time is not None:
        result.forecast_time = times.restored(result.forecast_time)
    return result
