"""Fits: their requests, and the upload of large ones."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import ArrayLike

from ._chunks import Chunks
from ._connection import Connection
from ._messages import fit_message
from ._wire import Array, as_arrays, encode, nested
from .v1 import fit_service_pb2 as messages


def request(
    features: ArrayLike | None,
    target: ArrayLike,
    estimator: str,
    *,
    loss: str | None = None,
    weight: ArrayLike | None = None,
    precision: ArrayLike | None = None,
    **options: Any,
) -> tuple[Any, dict[str, Array]]:
    return fit_message(estimator, loss, options), as_arrays(
        features=features, target=target, weight=weight, precision=precision
    )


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

    return connection.retrying(attempt)


def shown(events: Iterator[Any], rows: int) -> Iterator[Any]:
    from tqdm.auto import tqdm

    with tqdm(total=rows, desc="fit", unit=" rows", unit_scale=True) as bar:
        for event in events:
            done = event.HasField("result")
            bar.update((rows if done else event.progress.rows_received) - bar.n)
            bar.set_postfix(iterations=(event.result if done else event.progress).iterations)
            yield event
