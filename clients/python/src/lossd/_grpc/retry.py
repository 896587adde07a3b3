"""Deadlines and retries."""

import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

import grpc
from google.rpc import status_pb2

from .._errors import LossdError, from_status

T = TypeVar("T")
# How often an unreachable server is tried. An overloaded one is tried until the deadline.
CONNECTION_ATTEMPTS = 5
# One that has answered before is probably being replaced. These attempts take 45 s or more, which
# outlasts a cluster's DNS cache.
RECONNECTION_ATTEMPTS = 30


def from_call(error: Any) -> LossdError:
    details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin")
    if details:
        return from_status(status_pb2.Status.FromString(details))
    return LossdError(error.details() or error.code().name, error.code().name)


class Retry:
    """One call's deadline, and its waits between attempts."""

    def __init__(self, timeout: float | None, retry: bool, has_answered: bool) -> None:
        self.attempts = RECONNECTION_ATTEMPTS if has_answered else CONNECTION_ATTEMPTS
        self.deadline = None if timeout is None else time.monotonic() + timeout
        self.retry, self.failures, self.unreachable = retry, 0, 0

    def remaining(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)

    def retrying(self, attempt: Callable[[float | None], T]) -> T:
        """Calls `attempt` with the time that is left, until it works or may not be tried again."""
        while True:
            try:
                return attempt(self.remaining())
            except grpc.RpcError as error:
                failure = from_call(error)
            # Outside the handler: Dask pickles an error's context too, and gRPC's cannot be.
            self.wait_or_raise(failure)

    def wait_or_raise(self, error: LossdError) -> None:
        self.unreachable += error.code == "UNAVAILABLE"
        delay = 0.1 if error.code == "UNAVAILABLE" else error.retry_after
        if delay is None or not self.retry or self.unreachable >= self.attempts:
            raise error
        # Never sooner than asked, and spread out so that refused callers do not return together.
        delay *= min(1.5**self.failures, 20) * random.uniform(1, 1.5)
        self.failures = min(self.failures + 1, 20)
        if self.deadline is not None and time.monotonic() + delay >= self.deadline:
            raise error
        time.sleep(delay)
