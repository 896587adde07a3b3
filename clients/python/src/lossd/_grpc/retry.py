"""Retries."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import grpc
from google.rpc import status_pb2

from .._deadline import Deadline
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
    """One message's waits between attempts."""

    def __init__(self, deadline: Deadline, retry: bool, has_answered: bool) -> None:
        self.attempts = RECONNECTION_ATTEMPTS if has_answered else CONNECTION_ATTEMPTS
        self.deadline, self.retry, self.failures, self.unreachable = deadline, retry, 0, 0

    def retrying(self, attempt: Callable[[float | None], T]) -> T:
        """Calls `attempt` with the time that is left, until it works or may not be tried again."""
        while True:
            try:
                return attempt(self.deadline.remaining())
            except grpc.RpcError as error:
                failure = from_call(error)
            # Outside the handler: Dask pickles an error's context too, and gRPC's cannot be.
            self.wait_or_raise(failure)

    async def awaiting(self, attempt: Callable[[float | None], Awaitable[T]]) -> T:
        """`retrying`, for asyncio."""
        while True:
            try:
                return await attempt(self.deadline.remaining())
            except grpc.RpcError as error:
                failure = from_call(error)
            await asyncio.sleep(self.delay_or_raise(failure))

    def wait_or_raise(self, error: LossdError) -> None:
        time.sleep(self.delay_or_raise(error))

    def delay_or_raise(self, error: LossdError) -> float:
        self.unreachable += error.code == "UNAVAILABLE"
        delay = 0.1 if error.code == "UNAVAILABLE" else error.retry_after
        if delay is None or not self.retry or self.unreachable >= self.attempts:
            raise error
        # Never sooner than asked, and spread out so that refused callers do not return together.
        delay *= min(1.5**self.failures, 20) * random.uniform(1, 1.5)
        self.failures = min(self.failures + 1, 20)
        if time.monotonic() + delay >= self.deadline.end:
            raise error
        return delay
