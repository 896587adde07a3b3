"""The replies of StructureService as arrays and floats. What does not apply is None."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._results import numbers
from .._tensors import Array, to_array
from ..v1.watch_pb2 import WatchState


@dataclass
class Smoothed:
    """A series split into its parts. `outliers` and `shifts` are positions, counted from 0.

    `forecast_interval` has a last axis of two ends. `forecast_time` holds dates if `time` did.
    `seasons` has the periods that were given or found, as the argument of that name takes them.
    """

    fitted: Array
    states: Array
    outliers: Array
    outlier_scores: Array
    outlier_threshold: float
    shifts: Array
    objective: float
    trend: Array | None = None
    seasonal: Array | None = None
    scale: float | None = None
    level_noise: float | None = None
    slope_noise: float | None = None
    forecast: Array | None = None
    forecast_interval: Array | None = None
    forecast_time: Array | None = None
    seasons: list[Any] = field(default_factory=list)
    transient: Array | None = None
    power: float | None = None


class Event(NamedTuple):
    """A run of alarms. `start` and `end` are times, and `direction` is "up" or "down".

    One that is still `open` is reported again by the next call, with the same `start`.
    """

    start: Any
    end: Any
    direction: str
    size: float
    open: bool


@dataclass
class Watched:
    """The verdict on each point of a call, and the `state` for the next.

    `interval` has a last axis of two ends. `alarms`, `warmup` and `skipped` are positions in this
    call, counted from 0. `seasons` has the periods that are in use.
    """

    expected: Array
    interval: Array
    alarms: Array
    events: list[Event]
    state: WatchState = field(repr=False)
    warmup: Array
    skipped: Array
    seasons: list[Any]


@dataclass
class Completed:
    """The matrix `offset + left @ right.T`. `outliers` are positions in the known values."""

    offset: float
    left: Array
    right: Array
    rank: int
    outliers: Array
    outlier_threshold: float
    penalty: float
    delta: float
    width: float
    objective: float
    predictions: Array | None = None
    units: Array | None = None


class Barycenter(NamedTuple):
    """The average of some series, and its mean soft-DTW from them at this `gamma`."""

    barycenter: Array
    gamma: float
    objective: float


class Edge(NamedTuple):
    """Two columns, counted from 0, that are related given all the others."""

    first: int
    second: int
    partial_correlation: float


@dataclass
class Center:
    """The centre of a table's rows, and each row's distance from it."""

    center: Array
    distances: Array
    outliers: Array
    edges: tuple[Edge, ...]
    objective: float
    outlier_threshold: float | None = None
    covariance: Array | None = None
    precision: Array | None = None


def fields_of(reply: Any) -> dict[str, Any]:
    """Each field of a reply that is set or has no presence, under its own name."""
    fields: dict[str, Any] = {}
    for descriptor in reply.DESCRIPTOR.fields:
        name, value = descriptor.name, getattr(reply, descriptor.name)
        if descriptor.has_presence and not reply.HasField(name):
            continue
        if name in ("outliers", "shifts"):
            value = numbers(value, np.intp)
        elif name == "edges":
            value = tuple(Edge(own.first, own.second, own.partial_correlation) for own in value)
        elif name == "forecast_interval":
            value = np.stack([to_array(value.lower), to_array(value.upper)], axis=-1)
        elif descriptor.message_type and name != "seasons":
            value = to_array(value)
        fields[name] = value
    return fields
