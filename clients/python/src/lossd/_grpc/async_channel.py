"""The kinds of call on an asyncio channel."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import grpc

from .._deadline import Deadline
from .._errors import LossdError
from .._wire.exchange import Exchange
from .._wire.framing import Pieces
from .link import CALLS_IN_FLIGHT, Link, keep_freed_memory

T = TypeVar("T")


async def abandon(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    """Cancels `tasks`, and takes their errors so that asyncio does not log them."""
    left = list(tasks)
    for task in left:
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)


class AsyncChannel:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.opened: Any = None
        self.blocking: Any = None

    def channel(self) -> Any:
        """It is opened late, as it binds itself to the running event loop."""
        if self.opened is None:
            self.opened = self.link.open(grpc.aio)
        return self.opened

    async def close(self) -> None:
        await self.channel().close()
        if self.blocking is not None:
            self.blocking.close()

    async def unary(self, method: str, message: bytes, deadline: Deadline) -> bytes:
        call = self.channel().unary_unary(f"/lossd.v1.{method}")
        reply: bytes = await self.link.retries(deadline).awaiting(
            lambda timeout: call(message, timeout=timeout, metadata=self.link.metadata)
        )
        self.link.has_answered = True
        return reply

    async def exchange(self, exchange: Exchange[T], deadline: Deadline) -> T:
        replies: deque[bytes] = deque()
        failure = None
        try:
            await self.collect(exchange.method, exchange.requests, deadline, replies)
        except LossdError as error:
            failure = error

        # `combine` learns which message failed from where in the replies it meets the error.
        def replayed() -> Iterator[bytes]:
            while replies:
                yield replies.popleft()
            if failure is not None:
                raise failure

        return exchange.combine(replayed())

    async def collect(
        self, method: str, requests: Iterable[Pieces], deadline: Deadline, replies: deque[bytes]
    ) -> None:
        """Adds the replies in order, from a few unary calls at a time, until one fails."""
        if not isinstance(requests, list):
            keep_freed_memory()
        in_flight: deque[asyncio.Task[bytes]] = deque()
        try:
            for message in map(b"".join, requests):
                in_flight.append(asyncio.create_task(self.unary(method, message, deadline)))
                if len(in_flight) == CALLS_IN_FLIGHT:
                    replies.append(await in_flight.popleft())
            while in_flight:
                replies.append(await in_flight.popleft())
        finally:
            await abandon(in_flight)

    async def stream(
        self, method: str, requests: Iterator[bytes], timeout: float | None
    ) -> AsyncGenerator[bytes, None]:
        """One attempt. It goes by a blocking channel and a thread, because grpc.aio reports
        INTERNAL in place of the server's status when a stream is refused during a write."""
        if self.blocking is None:
            self.blocking = self.link.open(grpc)
        start = self.blocking.stream_stream(f"/lossd.v1.{method}")
        call, loop = start(requests, timeout, self.link.metadata), asyncio.get_running_loop()
        reader = ThreadPoolExecutor(1)
        try:
            while (reply := await loop.run_in_executor(reader, next, call, None)) is not None:
                self.link.has_answered = True
                yield reply
        finally:
            call.cancel()
            reader.shutdown(wait=False)
