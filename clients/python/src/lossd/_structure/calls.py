"""The methods of both clients for StructureService. They are generators, as in `_calls`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from numpy.typing import ArrayLike

from .._arrays import as_array, as_arrays
from .._calls import AnyBackend, Call
from .._errors import LossdError, from_status
from .._frames import columns_of, is_frame
from .._messages import message
from .._wire.batches import batches
from .._wire.exchange import Exchange
from .._wire.framing import Pieces, encode, encode_tensor
from ..v1 import structure_service_pb2 as messages
from .results import Barycenter, Center, Completed, Smoothed, fields_of
from .series import smoothed_of, smoothing


def unary(backend: AnyBackend, timeout: float | None, method: str, request: Pieces) -> Call[Any]:
    exchange: Exchange[bytes] = Exchange(f"StructureService/{method}", [request], next)
    reply = yield backend.within(timeout).exchange(exchange)
    return getattr(messages, f"{method}Response").FromString(reply)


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
    otherwise numbers. A season gets as much detail as the series shows; to set that, give it as
    {"period": 24, "harmonics": 3}. `system` is a dict of matrices.
    """
    request, has_dates = smoothing(series, time, **options)
    reply = yield from unary(backend, timeout, "Smooth", encode(*request))
    return smoothed_of(reply, has_dates)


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
    have_dates: list[bool] = []

    def requests() -> Iterator[Pieces]:
        for item in each_series(series):
            own = item if isinstance(item, Mapping) else {"series": item}
            request, has_dates = smoothing(**{"series": [], "time": time, **options, **own})
            have_dates.append(has_dates)
            yield encode(*request)

    def results(replies: Iterator[bytes]) -> list[Any]:
        decoded = map(messages.SmoothBatchResponse.FromString, replies)
        return [result for reply in decoded for result in reply.results]

    exchange = Exchange("StructureService/SmoothBatch", batches(requests()), results)
    outcomes = yield backend.within(timeout).exchange(exchange)
    return [
        from_status(own.error) if own.HasField("error") else smoothed_of(own.response, has_dates)
        for own, has_dates in zip(outcomes, have_dates, strict=True)
    ]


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
