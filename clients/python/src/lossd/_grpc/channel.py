"""The channel, with its limits and credentials, and the kinds of call on it."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import grpc

from .._connection import Tls, is_local
from .exchange import Exchange
from .retry import Retry, from_call
from .wire import Pieces

# Enough for one message to be encoded, one sent, one computed and one received at the same time.
CALLS_IN_FLIGHT = 4

T = TypeVar("T")


class Channel:
    def __init__(
        self, address: str, token: str | None, tls: bool | Tls, timeout: float | None, retry: bool
    ) -> None:
        options: list[tuple[str, int | str]] = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.max_send_message_length", -1),
            ("grpc.lb_policy_name", "round_robin"),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 2000),
            # In gRPC's default of 30 s, a rollout can replace every replica.
            ("grpc.dns_min_time_between_resolutions_ms", 1000),
        ]
        # A path or a list of addresses is no valid authority, which is what gRPC would send.
        if address.startswith("unix:") or ("," in address and not tls):
            options.append(("grpc.default_authority", "localhost"))
        if is_local(address):
            options.append(("grpc.enable_http_proxy", 0))
        self.channel: Any
        if tls:
            files = (tls.authority, tls.key, tls.certificate) if isinstance(tls, Tls) else ()
            pems = [None if file is None else Path(file).read_bytes() for file in files]
            self.channel = grpc.secure_channel(
                address, grpc.ssl_channel_credentials(*pems), options
            )
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.metadata = (("authorization", f"Bearer {token.strip()}"),) if token else ()
        self.timeout, self.retry, self.has_answered = timeout, retry, False

    def retries(self) -> Retry:
        return Retry(self.timeout, self.retry, self.has_answered)

    def unary(self, method: str, request: Pieces) -> bytes:
        call = self.channel.unary_unary(f"/lossd.v1.{method}")
        attempt = partial(call, b"".join(request), metadata=self.metadata)
        reply: bytes = self.retries().retrying(attempt)
        self.has_answered = True
        return reply

    def exchange(self, exchange: Exchange[T]) -> T:
        method, requests = exchange.method, exchange.requests
        # A lone call blocks, which spares it the thread that gRPC starts for a future.
        if isinstance(requests, list) and len(requests) == 1:
            return exchange.combine(self.unary(method, request) for request in requests)
        return exchange.combine(self.overlapped(method, requests))

    def overlapped(self, method: str, requests: Iterable[Pieces]) -> Iterator[bytes]:
        """The replies in order, from a few unary calls at a time under one deadline."""
        call, whole = self.channel.unary_unary(f"/lossd.v1.{method}"), self.retries()
        in_flight: deque[tuple[bytes, Any]] = deque()

        def first_reply() -> Any:
            message, started = in_flight.popleft()
            if started.exception() is None:
                self.has_answered = True
                return started.result()
            retry = Retry(whole.remaining(), self.retry, self.has_answered)
            retry.wait_or_raise(from_call(started))
            return retry.retrying(partial(call, message, metadata=self.metadata))

        try:
            for message in map(b"".join, requests):
                in_flight.append((message, call.future(message, whole.remaining(), self.metadata)))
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
        failures: list[Exception] = []

        def guarded() -> Iterator[bytes]:
            try:
                yield from requests
            except Exception as failure:
                failures.append(failure)

        call: Any = self.channel.stream_stream(f"/lossd.v1.{method}")(
            guarded(), timeout, self.metadata
        )
        try:
            for reply in call:
                self.has_answered = True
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
        retry = Retry(None, self.retry, self.has_answered)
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
                    retry = Retry(None, self.retry, has_answered=True)
                    yield unanswered.popleft(), reply
                return
            except grpc.RpcError as error:
                current, failure = [], from_call(error)
            retry.wait_or_raise(failure)
