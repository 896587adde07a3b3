"""The methods of both clients for StructureService. They are generators, as in `_calls`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from .._arrays import as_array, as_arrays, as_matrix
from .._calls import AnyBackend, Call
from .._errors import LossdError, from_status
from .._frames import columns_of, is_frame
from .._messages import enum_value, listed, message
from .._warnings import FitWarning, warn
from .._wire.batches import batches
from .._wire.exchange import Exchange
from .._wire.framing import Pieces, decode, encode, encode_tensor
from ..v1 import structure_service_pb2 as messages
from ..v1.watch_pb2 import WatchState
from .filtering import (
    METHODS,
    Expressions,
    Filtered,
    filtered_of,
    input_columns,
    parameter_list,
    texts,
)
from .results import Barycenter, Center, Completed, Smoothed, Watched, fields_of
from .series import smoothed_of, smoothing
from .times import Times, times_of
from .watching import WatchEncoder, watched_of, with_states

T = TypeVar("T")


def unary(backend: AnyBackend, timeout: float | None, method: str, request: Pieces) -> Call[Any]:
    exchange: Exchange[bytes] = Exchange(f"StructureService/{method}", [request], next)
    reply = yield backend.within(timeout).exchange(exchange)
    return getattr(messages, f"{method}Response").FromString(reply)


def batched(
    backend: AnyBackend,
    timeout: float | None,
    method: str,
    requests: Iterable[tuple[Pieces, Times]],
    result_of: Callable[[Any, Times], T],
) -> Call[list[T | LossdError]]:
    """The outcome of each request on a series. Its reply is read beside the kind of its times."""
    unanswered: deque[Times] = deque()

    def encoded() -> Iterator[Pieces]:
        for request, times in requests:
            unanswered.append(times)
            yield request

    def outcome_of(result: Any) -> T | LossdError:
        times = unanswered.popleft()
        if result.HasField("error"):
            return from_status(result.error)
        return result_of(result.response, times)

    def outcomes(replies: Iterator[bytes]) -> list[T | LossdError]:
        decoded = map(getattr(messages, f"{method}Response").FromString, replies)
        return [outcome_of(result) for reply in decoded for result in reply.results]

    exchange = Exchange(f"StructureService/{method}", batches(encoded()), outcomes)
    results: list[T | LossdError] = yield backend.within(timeout).exchange(exchange)
    return results


def each_series(series: Any) -> Iterable[Any]:
    return [column for _, column in columns_of(series, "series")] if is_frame(series) else series


def smooth(
    backend: AnyBackend,
    /,
    series: ArrayLike,
    time: Any = None,
    *,
    timeout: float | None = None,
    **options: Any,
) -> Call[Smoothed]:
    """Splits a series into trend, seasons and noise, and finds its outliers and level shifts.

    NaN is a gap. `time` holds numbers or dates, and defaults to a pandas index of dates.
    `options` are the fields of SmoothRequest, such as `horizon` for a forecast. `trend` is
    "linear" or "level". `seasons` is a period or a list of them: durations beside dates, and
    otherwise numbers. Unset, they are found, unless the noises are given; [] asks for none. A
    season gets as much detail as the series shows; to set that, give it as
    {"period": 24, "harmonics": 3}. `system` is a dict of matrices.
    """
    request, times = smoothing(series, time, **options)
    reply = yield from unary(backend, timeout, "Smooth", encode(*request))
    return smoothed_of(reply, times)


def smooth_batch(
    backend: AnyBackend,
    /,
    series: Iterable[Any],
    time: Any = None,
    *,
    timeout: float | None = None,
    **options: Any,
) -> Call[list[Smoothed | LossdError]]:
    """Smooths many series. One that fails is an error in the list, and is not raised.

    Each is an array, or a dict of arguments of `smooth` that add to these. A data frame gives its
    columns, and a matrix its rows.
    """

    def requests() -> Iterator[tuple[Pieces, Times]]:
        for item in each_series(series):
            own = item if isinstance(item, Mapping) else {"series": item}
            request, times = smoothing(**{"series": [], "time": time, **options, **own})
            yield encode(*request), times

    return (yield from batched(backend, timeout, "SmoothBatch", requests(), smoothed_of))


def watch(
    backend: AnyBackend,
    /,
    series: ArrayLike,
    time: Any = None,
    *,
    seasons: Any = None,
    state: WatchState | None = None,
    direction: str | None = None,
    min_change: float | None = None,
    sensitivity: float | None = None,
    timeout: float | None = None,
) -> Call[Watched]:
    """Judges each point of a series by the earlier ones alone.

    `state` is that of the last result on this series. Points that it has already seen are skipped.
    NaN is a gap. `time` holds numbers or dates, and defaults to a pandas index of dates.
    `seasons` is a period or a list of them: durations beside dates, and otherwise numbers.
    `direction` is "both", "up" or "down". A point within `min_change` of what was expected never
    alarms. A `sensitivity` above 1 gives more alarms, and one below 1 fewer.
    """
    encoder = WatchEncoder(
        Times(),
        seasons=seasons,
        direction=direction,
        min_change=min_change,
        sensitivity=sensitivity,
    )
    request, times = encoder.encode({"series": series, "time": time, "state": state})
    reply = yield from unary(backend, timeout, "Watch", request)
    return watched_of(reply, times)


def watch_batch(
    backend: AnyBackend,
    /,
    series: Iterable[Any],
    time: Any = None,
    *,
    seasons: Any = None,
    states: Iterable[WatchState | None] | None = None,
    direction: str | None = None,
    min_change: float | None = None,
    sensitivity: float | None = None,
    timeout: float | None = None,
) -> Call[list[Watched | LossdError]]:
    """Watches many series. One that fails is an error in the list, and is not raised.

    Each is an array, one number, or a dict of arguments of `watch` that add to these. A data frame
    gives its columns, and a matrix its rows. `states` has a state or None for each, in that order.
    """
    is_table = is_frame(series)
    encoder = WatchEncoder(
        times_of(series if is_table else None, time),
        seasons=seasons,
        direction=direction,
        min_change=min_change,
        sensitivity=sensitivity,
    )
    rows: Iterable[Any] = as_matrix("series", series).T if is_table else series
    items = (row if isinstance(row, Mapping) else {"series": row} for row in rows)
    requests = map(encoder.encode, items if states is None else with_states(items, states))
    return (yield from batched(backend, timeout, "WatchBatch", requests, watched_of))


def filter(
    backend: AnyBackend,
    /,
    series: ArrayLike,
    *,
    states: str | Iterable[str],
    transition: Expressions,
    observation: Expressions,
    process_covariance: Expressions,
    observation_covariance: Expressions,
    initial_mean: ArrayLike,
    initial_covariance: ArrayLike,
    parameters: Mapping[str, float] | None = None,
    estimate: Iterable[str] | bool = False,
    lower: Mapping[str, float] | None = None,
    upper: Mapping[str, float] | None = None,
    inputs: Any = None,
    method: str = "unscented",
    particles: int | None = None,
    seed: int = 0,
    gradient: bool = False,
    vector: ArrayLike | None = None,
    delta: float | None = None,
    outlier_threshold: float | None = None,
    covariances: bool = False,
    timeout: float | None = None,
) -> Call[Filtered]:
    """Follows the hidden `states` of a model that is written as expressions. NaN is a gap.

    `transition` has an expression for each state, and `observation` one for each column of
    `series`. A covariance is its diagonal or its whole matrix. The expressions may use
    `parameters`, and the columns of `inputs`: a data frame or a dict, with a row a step.
    `estimate` names the parameters to estimate, from their values and within `lower` and `upper`,
    or is True for all. `method` is "unscented", "extended", "sampled" or "particle". With
    `delta=1.345`, wild observations have a bounded effect.
    """
    equations = {
        "transition": texts(transition),
        "observation": texts(observation),
        "process_covariance": texts(process_covariance),
        "observation_covariance": texts(observation_covariance),
    }
    head = message(
        messages.FilterRequest,
        states=texts(states),
        **equations,
        initial_mean=listed("initial_mean", initial_mean),
        initial_covariance=listed("initial_covariance", initial_covariance),
        parameters=parameter_list(parameters, estimate, lower, upper),
        method=f"FILTER_{enum_value('method', method, *METHODS)}",
        particles=particles,
        seed=seed,
        gradient=gradient,
        delta=delta,
        outlier_threshold=outlier_threshold,
        covariances=covariances,
    )
    columns = input_columns(inputs, chain.from_iterable(equations.values()))
    request = encode(head, as_arrays(series=series, vector=vector) | columns)
    exchange: Exchange[bytes] = Exchange("StructureService/Filter", [request], next)
    reply = yield backend.within(timeout).exchange(exchange)
    large = ("states", "deviations", "covariances", "input_gradient", "outlier_scores")
    found = filtered_of(*decode(messages.FilterResponse, reply, *large), head.parameters, columns)
    for concern in found.warnings:
        warn(FitWarning(concern.message, concern.reason))
    return found


def complete(
    backend: AnyBackend,
    /,
    shape: tuple[int, int],
    rows: ArrayLike,
    columns: ArrayLike,
    values: ArrayLike,
    *,
    query_rows: ArrayLike | None = None,
    query_columns: ArrayLike | None = None,
    penalty: float | None = None,
    delta: float | None = None,
    smoothed_rank: bool = False,
    step: float | None = None,
    max_rank: int | None = None,
    outlier_threshold: float | None = None,
    seed: int = 0,
    timeout: float | None = None,
) -> Call[Completed]:
    """Fills in a matrix of low rank from some of its cells. `rows` and `columns` count from 0.

    By default it allows for row and column effects, and for each column's own level and unit.
    With `penalty` and `delta`, it fits the median plus a matrix of low rank. `step` is what the
    values were rounded to, such as 1 for ratings in whole stars.
    """
    head = message(
        messages.CompleteRequest,
        shape=shape,
        penalty=penalty,
        delta=delta,
        smoothed_rank=smoothed_rank,
        step=step,
        max_rank=max_rank,
        outlier_threshold=outlier_threshold,
        seed=seed,
    )
    tensors = as_arrays(
        rows=rows,
        columns=columns,
        values=values,
        query_rows=query_rows,
        query_columns=query_columns,
    )
    reply = yield from unary(backend, timeout, "Complete", encode(head, tensors))
    return Completed(**fields_of(reply))


def barycenter(
    backend: AnyBackend,
    /,
    series: Iterable[ArrayLike],
    *,
    weight: ArrayLike | None = None,
    length: int | None = None,
    gamma: float | None = None,
    divergence: bool = False,
    band: int | None = None,
    timeout: float | None = None,
) -> Call[Barycenter]:
    """The soft-DTW average of series that have one shape, but differ in timing or in length.

    A data frame gives its columns, and a matrix its rows.
    """
    kind = messages.BarycenterRequest
    head = message(kind, length=length, gamma=gamma, divergence=divergence, band=band)
    request = encode(head, as_arrays(weight=weight))
    for place, own in enumerate(each_series(series)):
        request += encode_tensor(kind.SERIES_FIELD_NUMBER, as_array(f"series[{place}]", own))
    reply = yield from unary(backend, timeout, "Barycenter", request)
    return Barycenter(**fields_of(reply))


def center(
    backend: AnyBackend,
    /,
    data: ArrayLike,
    *,
    geometric_median: bool = False,
    l1: float | None = None,
    outlier_threshold: float | None = None,
    seed: int = 0,
    timeout: float | None = None,
) -> Call[Center]:
    """The centre and the covariance of most rows of `data`, by the minimum covariance determinant.

    With `l1`, it also finds which columns are related given the others, by the graphical lasso.
    """
    head = message(
        messages.CenterRequest,
        geometric_median=geometric_median,
        l1=l1,
        outlier_threshold=outlier_threshold,
        seed=seed,
    )
    reply = yield from unary(backend, timeout, "Center", encode(head, as_arrays(data=data)))
    return Center(**fields_of(reply))
