"""The channel, with its limits, credentials, deadlines and retries."""

import os
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc

from ._errors import LossdError, from_call
from ._wire import Pieces

T = TypeVar("T")
# How often an unreachable server is tried. An overloaded one is tried until the deadline.
CONNECTION_ATTEMPTS = 5


@dataclass(frozen=True)
class Tls:
    """PEM files. With no `authority`, the usual roots are trusted."""

    authority: str | os.PathLike[str] | None = None
    certificate: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None


class Patience:
    """One call's deadline, and its waits between attempts."""

    def __init__(self, timeout: float | None, retry: bool) -> None:
        self.deadline = None if timeout is None else time.monotonic() + timeout
        self.retry, self.failures, self.unreachable = retry, 0, 0

    def remaining(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)

    def wait_or_raise(self, error: LossdError) -> None:
        self.unreachable += error.code == "UNAVAILABLE"
        delay = 0.1 if error.code == "UNAVAILABLE" else error.retry_after
        if delay is None or not self.retry or self.unreachable >= CONNECTION_ATTEMPTS:
            raise error
        # Never sooner than asked, and spread out so that refused callers do not return together.
        delay *= min(1.5**self.failures, 20) * random.uniform(1, 1.5)
        self.failures = min(self.failures + 1, 20)
        if self.deadline is not None and time.monotonic() + delay >= self.deadline:
            raise error
        time.sleep(delay)


class Connection:
    def __init__(
        self, address: str, token: str | None, tls: bool | Tls, timeout: float | None, retry: bool
    ) -> None:
        options: list[tuple[str, int | str]] = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.max_send_message_length", -1),
            ("grpc.lb_policy_name", "round_robin"),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 2000),
        ]
        # A path or a list of addresses is no valid authority, which is what gRPC would send.
        if address.startswith("unix:") or ("," in address and not tls):
            options.append(("grpc.default_authority", "localhost"))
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
        self.timeout, self.retry = timeout, retry

    def retrying(self, attempt: Callable[[float | None], T]) -> T:
        """Calls `attempt` with the time that is left, until it works or may not be tried again."""
        patience = Patience(self.timeout, self.retry)
        while True:
            try:
                return attempt(patience.remaining())
            except grpc.RpcError as error:
                failure = from_call(error)
            # Outside the handler: Dask pickles an error's context too, and gRPC's cannot be.
            patience.wait_or_raise(failure)

    def unary(self, method: str, request: Pieces) -> bytes:
        call, message = self.channel.unary_unary(f"/lossd.v1.{method}"), b"".join(request)
        reply: bytes = self.retrying(lambda timeout: call(message, timeout, self.metadata))
        return reply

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
            yield from call
        except grpc.RpcError:
            if not failures:
                raise
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def pipeline(
        self, method: str, requests: Iterator[Pieces], bounded: bool
    ) -> Iterator[tuple[Pieces, bytes]]:
        """Each request with its reply. A broken stream goes on from the first unanswered one."""
        patience = Patience(self.timeout if bounded else None, self.retry)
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
                for reply in self.stream(method, send(current), patience.remaining()):
                    patience.failures = patience.unreachable = 0
                    yield unanswered.popleft(), reply
                return
            except grpc.RpcError as error:
                current, failure = [], from_call(error)
            patience.wait_or_raise(failure)
