"""Many small requests, sent as batches."""

from collections.abc import Iterable, Iterator

from . import chunks
from .wire import Pieces, key

# Small enough that the server works on one batch while the next is encoded.
MOST_ITEMS = 200
REQUESTS_FIELD = 1


def batches(requests: Iterable[Pieces]) -> Iterator[Pieces]:
    """Each request is copied as it comes, so its arrays may be reused for the next."""
    batch: Pieces = []
    size = 0
    for request in map(b"".join, requests):
        if batch and (len(batch) == 2 * MOST_ITEMS or size + len(request) > chunks.CHUNK_BYTES):
            yield batch
            batch, size = [], 0
        batch += key(REQUESTS_FIELD, len(request)), request
        size += len(request)
    if batch:
        yield batch
