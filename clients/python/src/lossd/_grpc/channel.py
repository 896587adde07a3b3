"""The kinds of blocking call on a channel."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import grpc

from .._deadline import Deadline
from .._wire.exchange import Exchange
from .._wire.framing import Pieces
from .link import CALLS_IN_FLIGHT, Link, keep_freed_memory
from .retry import from_call

T = TypeVar("T")


class Channel:
    def __init__(self, link: Link) -> None:
        self.link, self.channel = link, link.open(grpc)

    def unary(self, method: str, request: Pieces, deadline: Deadline) -> bytes:
        call = self.channel.unary_unary(f"/lossd.v1.{method}")
        attempt = partial(call, b"".join(request), metadata=self.link.metadata)
        reply: bytes = self.link.retries(deadline).retrying(attempt)
        self.link.has_answered = True
        return reply

    def exchange(self, exchange: Exchange[T], deadline: Deadline) -> T:
        method, requests = exchange.method, exchange.requests
        # A lone call blocks, which spares it the thread that gRPC starts for a future.
        if isinstance(requests, list) and len(requests) == 1:
            return exchange.combine(self.unary(method, request, deadline) for request in requests)
        return exchange.combine(self.overlapped(method, requests, deadline))

    def overlapped(
        self, method: str, requests: Iterable[Pieces], deadline: Deadline
    ) -> Iterator[bytes]:
        """The replies in order, from a few unary calls at a time under one deadline."""
        call = self.channel.unary_unary(f"/lossd.v1.{method}")
        keep_freed_memory()
        in_flight: deque[tuple[bytes, Any]] = deque()

        def first_reply() -> Any:
            message, started = in_flight.popleft()
            if started.exception() is None:
                self.link.has_answered = True
                return started.result()
            retry = self.link.retries(deadline)
            retry.wait_or_raise(from_call(started))
            return retry.retrying(partial(call, message, metadata=self.link.metadata))

        try:
            for message in map(b"".join, requests):
                in_flight.append(
                    (message, call.future(message, deadline.remaining(), self.link.metadata))
                )
                if len(in_flight) == CALLS_IN_FLIGHT:
                    yield first_reply()
            while in_flight:
                yield first_reply()
        finally:
            for _, started in in_flight:
                started.cancel()

    def stream(
        self, method: str, requests: Iterator[bytes], timeout: float | None
    ) -> Iterator[bytes]:
        """One attempt. It raises what `requests` raises, which gRPC would only log."""
        keep_freed_memory()
        failures: list[Exception] = []

        def guarded() -> Iterator[bytes]:
            try:
                yield from requests
            except Exception as failure:
                failures.append(failure)

        call: Any = self.channel.stream_stream(f"/lossd.v1.{method}")(
            guarded(), timeout, self.link.metadata
        )
        try:
            for reply in call:
                self.link.has_answered = True
                yield reply
        except grpc.RpcError:
            if not failures:
                raise
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def pipeline(self, method: str, requests: Iterator[Pieces]) -> Iterator[tuple[Pieces, bytes]]:
        """Each request with its reply. A broken stream goes on from the first unanswered one."""
        retry = self.link.retries(Deadline(None))
        unanswered: deque[Pieces] = deque()
        taking = threading.Lock()

        def send(attempt: list[Pieces]) -> Iterator[bytes]:
            # gRPC runs this on a thread of its own, which may outlive the attempt.
            with taking:
                attempt += unanswered
            yield from map(b"".join, attempt)
            while True:
                with taking:
                    if attempt is not current or (request := next(requests, None)) is None:
                        return
                    unanswered.append(request)
                yield b"".join(request)

        while True:
            current: list[Pieces] = []
            try:
                for reply in self.stream(method, send(current), None):
                    retry = self.link.retries(Deadline(None))
                    yield unanswered.popleft(), reply
                return
            except grpc.RpcError as error:
                current, failure = [], from_call(error)
            retry.wait_or_raise(failure)
