"""The messages of fits: alone, in batches and as uploads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .._backend import Request
from .._errors import LossdError, from_status
from .._progress import progress_bar
from .._results import Fit, fit_of
from ..v1 import fit_service_pb2 as messages
from .batches import batches
from .chunks import Chunks
from .exchange import Exchange
from .framing import Pieces, encode, encode_tensors, nested


def fit(request: Request) -> Exchange[Fit]:
    return Exchange(
        "FitService/Fit",
        [encode(*request)],
        lambda replies: fit_of(messages.FitResponse.FromString(next(replies))),
    )


def fit_batch(requests: Iterable[Request], common: Request) -> Exchange[list[Fit | LossdError]]:
    def encoded() -> Iterator[Pieces]:
        last_head, serialized = None, b""
        for head, tensors in requests:
            if head is not last_head:
                last_head, serialized = head, head.SerializeToString()
            yield [serialized, *encode_tensors(head, tensors)]

    def outcomes(replies: Iterator[bytes]) -> list[Fit | LossdError]:
        return [
            from_status(result.error) if result.HasField("error") else fit_of(result.response)
            for reply in replies
            for result in messages.FitBatchResponse.FromString(reply).results
        ]

    return Exchange("FitService/FitBatch", batches(encoded(), encode(*common)), outcomes)


def upload(head: Any, chunks: Chunks) -> Iterator[bytes]:
    """The messages of a FitStream."""
    header = {"rows": chunks.count, "request": head}
    yield messages.FitStreamRequest(header=header).SerializeToString()
    for tensors in chunks:
        chunk = encode_tensors(messages.FitChunk, tensors)
        yield b"".join(nested(messages.FitStreamRequest.CHUNK_FIELD_NUMBER, chunk))


@contextmanager
def following(rows: int, progress: bool) -> Iterator[Callable[[bytes], Any]]:
    """Gives a function that decodes each reply of an upload, and with `progress` moves a bar."""
    with progress_bar(rows, progress) as show:

        def decoded(reply: bytes) -> Any:
            event = messages.FitStreamResponse.FromString(reply)
            if event.HasField("result"):
                show(rows, event.result.iterations)
            else:
                show(event.progress.rows_received, event.progress.iterations)
            return event

        yield decoded
