"""The requests and replies of Watch.

A poller sends one point for each of thousands of series, so what they share is encoded once.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from .._arrays import as_array
from .._errors import invalid
from .._messages import check_name, enum_value, message
from .._results import numbers
from .._wire.framing import Pieces, encode_tensor, key
from ..v1.structure_service_pb2 import WatchRequest, WatchResponse
from ..v1.watch_pb2 import DIRECTION_UP, WatchState
from .results import Event, Watched
from .times import Times, seasons_of, times_of

# The arguments that usually differ from series to series.
DATA = frozenset(("series", "time", "state"))


def encode_options(options: Mapping[str, Any], are_days: bool) -> bytes:
    for name in options:
        check_name("watch", name, list(WatchRequest.DESCRIPTOR.fields_by_name))
    fields = {name: value for name, value in options.items() if value is not None}
    if "seasons" in fields:
        fields["seasons"] = seasons_of(fields["seasons"], are_days)
    if "direction" in fields:
        fields["direction"] = enum_value("direction", fields["direction"], "both", "up", "down")
    encoded: bytes = message(WatchRequest, **fields).SerializeToString()
    return encoded


def encode_state(state: Any) -> Pieces:
    if not isinstance(state, WatchState):
        problem = f"is a {type(state).__name__}; it must be the state of a Watched, or None"
        raise invalid("state", problem)
    encoded = state.SerializeToString()
    return [key(WatchRequest.STATE_FIELD_NUMBER, len(encoded)), encoded]


class WatchEncoder:
    """Encodes requests that have these times and options, unless they bring their own."""

    def __init__(self, times: Times, **options: Any) -> None:
        self.times, self.options = times, options
        # By whether the times are days, which decides how periods are read.
        self.encoded: dict[bool, bytes] = {}

    def encode(self, item: Mapping[str, Any]) -> tuple[Pieces, Times]:
        """From arguments of `watch`. It also gives the kind of the times."""
        series, time, state = item.get("series"), item.get("time"), item.get("state")
        if series is None:
            raise invalid("series", "is required", "MISSING_FIELD")
        is_shared = time is None and self.times.numbers is not None
        time, are_days, are_dates = self.times if is_shared else times_of(series, time)
        if not item.keys() <= DATA:
            added = {name: item[name] for name in item.keys() - DATA}
            options = encode_options(self.options | added, are_days)
        elif are_days in self.encoded:
            options = self.encoded[are_days]
        else:
            options = self.encoded[are_days] = encode_options(self.options, are_days)
        values = as_array("series", series)
        pieces = [options, *encode_tensor(WatchRequest.SERIES_FIELD_NUMBER, values)]
        if time is not None:
            pieces += encode_tensor(WatchRequest.TIME_FIELD_NUMBER, time)
        if state is not None:
            pieces += encode_state(state)
        return pieces, Times(None, are_days, are_dates)


def with_states(
    items: Iterable[Mapping[str, Any]], states: Iterable[Any]
) -> Iterator[Mapping[str, Any]]:
    """Each item with its state, unless it has its own."""
    if not isinstance(states, Iterable) or isinstance(states, Mapping):
        raise invalid("states", f"is a {type(states).__name__}; it must be a list")
    for item, state in zip_longest(items, states, fillvalue=...):
        if item is ... or state is ...:
            raise invalid("states", "must have one entry for each series", "SHAPE_MISMATCH")
        yield {"state": state, **item}


def event_of(event: Any, times: Times) -> Event:
    start, end = times.restored([event.start, event.end])
    direction = "up" if event.direction == DIRECTION_UP else "down"
    return Event(start, end, direction, event.size, event.open)


def watched_of(reply: WatchResponse, times: Times) -> Watched:
    # The request's series was raw, and so these are raw float64.
    ends = reply.interval
    columns = np.ndarray(
        (reply.expected.shape[0], 3),
        "<f8",
        bytearray(reply.expected.data + ends.lower.data + ends.upper.data),
        order="F",
    )
    # A part of a reply would keep its whole batch in memory.
    state = WatchState()
    state.CopyFrom(reply.state)
    return Watched(
        columns[:, 0],
        columns[:, 1:],
        numbers(reply.alarms, np.intp),
        [event_of(event, times) for event in reply.events],
        state,
        numbers(reply.warmup, np.intp),
        numbers(reply.skipped, np.intp),
        times.periods(reply.seasons),
    )
