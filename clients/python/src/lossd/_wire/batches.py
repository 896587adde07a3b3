"""Many small requests, sent as batches."""

from collections.abc import Iterable, Iterator

from . import chunks
from .framing import Pieces, key, nested

# Small enough that the server works on one batch while the next is encoded.
MOST_ITEMS = 200
# The common rows count once for each item, in its work and in its reply. They may come to this many
# chunks' worth in one batch.
COMMON_CHUNKS = 4
REQUESTS_FIELD, COMMON_FIELD = 1, 2


def batches(requests: Iterable[Pieces], common: Pieces | None = None) -> Iterator[Pieces]:
    """Each request is copied as it comes, so its arrays may be reused for the next."""
    shared = b"".join(nested(COMMON_FIELD, common)) if common else b""
    batch: Pieces = []
    size = 0
    for request in map(b"".join, requests):
        length = len(request) + len(shared) // COMMON_CHUNKS
        if batch and (len(batch) == 2 * MOST_ITEMS or size + length > chunks.CHUNK_BYTES):
            yield [*batch, shared]
            batch, size = [], 0
        batch += key(REQUESTS_FIELD, len(request)), request
        size += length
    if batch:
        yield [*batch, shared]
