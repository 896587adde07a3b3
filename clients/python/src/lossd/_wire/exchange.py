"""A call as its messages, apart from how and when they are sent."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from .framing import Pieces

T = TypeVar("T")


@dataclass
class Exchange(Generic[T]):
    """Unary calls of one `method`. `combine` gets their replies in order, and meets the error of a
    failed one as it iterates."""

    method: str
    requests: Iterable[Pieces]
    combine: Callable[[Iterator[bytes]], T]
