"""Fits, alone, in batches and as uploads."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import as_array, as_arrays, cluster_ids
from ._batches import batches
from ._chunks import Chunks, fit_one_message
from ._connection import Connection
from ._errors import LossdError, from_status, invalid
from ._messages import fit_message
from ._results import Fit, fit_of
from ._warnings import warn_of_batch, warn_of_fit
from ._wire import Array, Pieces, encode, encode_tensor, nested
from .v1 import fit_service_pb2 as messages

FEATURES = messages.FitRequest.FEATURES_FIELD_NUMBER
TARGET = messages.FitRequest.TARGET_FIELD_NUMBER

Table = tuple[ArrayLike | None, ArrayLike] | Mapping[str, Any]


def request(
    features: ArrayLike | None,
    target: ArrayLike,
    estimator: str,
    *,
    loss: str | None = None,
    weight: ArrayLike | None = None,
    precision: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    **options: Any,
) -> tuple[Any, dict[str, Array]]:
    tensors = as_arrays(features=features, target=target, weight=weight, precision=precision)
    if cluster is not None:
        tensors["cluster"] = cluster_ids(cluster)
    return fit_message(estimator, loss, options), tensors


def fit(connection: Connection, head: Any, tensors: dict[str, Array], progress: bool) -> Fit:
    if progress or not fit_one_message(tensors):
        reply = upload(connection, head, Chunks(tensors, pointwise=False), progress)
    else:
        reply = messages.FitResponse.FromString(
            connection.unary("FitService/Fit", encode(head, tensors))
        )
    result = fit_of(reply)
    warn_of_fit(result)
    return result


def fit_batch(
    connection: Connection, tables: Iterable[Table], estimator: str, options: dict[str, Any]
) -> list[Fit | LossdError]:
    head, shared = request(None, [], estimator, **options)
    del shared["target"]
    common = b"".join(encode(head, shared))

    def encoded(table: Table) -> Pieces:
        if isinstance(table, Mapping):
            arguments = {"features": None, "estimator": estimator, **options, **table}
            if "target" not in arguments:
                raise invalid("tables", "holds a dict with no target", "MISSING_FIELD")
            return encode(*request(**arguments))
        if not isinstance(table, tuple | list) or len(table) != 2:
            raise invalid(
                "tables", "must hold (features, target) pairs, or dicts of fit's arguments"
            )
        features, target = table
        pieces = [common, *encode_tensor(TARGET, as_array("target", target))]
        if features is not None:
            pieces += encode_tensor(FEATURES, as_array("features", features))
        return pieces

    replies = connection.overlapped("FitService/FitBatch", batches(map(encoded, tables)))
    results = [
        from_status(result.error) if result.HasField("error") else fit_of(result.response)
        for reply in replies
        for result in messages.FitBatchResponse.FromString(reply).results
    ]
    warn_of_batch(results)
    return results


def upload(connection: Connection, head: Any, chunks: Chunks, progress: bool) -> Any:
    """Fits through FitStream, and gives the reply."""

    def parts() -> Iterator[bytes]:
        yield messages.FitStreamRequest(
            header={"rows": chunks.count, "request": head}
        ).SerializeToString()
        for tensors in chunks:
            yield b"".join(
                nested(
                    messages.FitStreamRequest.CHUNK_FIELD_NUMBER,
                    encode(messages.FitChunk(), tensors),
                )
            )

    def attempt(timeout: float | None) -> Any:
        events = map(
            messages.FitStreamResponse.FromString,
            connection.stream("FitService/FitStream", parts(), timeout),
        )
        *_, last = shown(events, chunks.count) if progress else events
        return last.result

    return connection.patience().retrying(attempt)


def shown(events: Iterator[Any], rows: int) -> Iterator[Any]:
    from tqdm.auto import tqdm

    with tqdm(total=rows, desc="fit", unit=" rows", unit_scale=True) as bar:
        for event in events:
            done = event.HasField("result")
            bar.update((rows if done else event.progress.rows_received) - bar.n)
            bar.set_postfix(iterations=(event.result if done else event.progress).iterations)
            yield event
