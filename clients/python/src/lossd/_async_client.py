"""The client for asyncio."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _calls, _requests
from ._backend import Request
from ._base_client import BaseClient
from ._errors import LossdError
from ._grpc.async_backend import AsyncBackend
from ._grpc.async_channel import AsyncChannel
from ._grpc.link import Link
from ._results import Evaluation
from ._structure import calls as structure

P = ParamSpec("P")
T = TypeVar("T")


def awaiting(
    function: Callable[Concatenate[_calls.AnyBackend, P], _calls.Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(function)
    async def method(self: "AsyncClient", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        call = function(self._backend, *arguments, **keywords)
        try:
            pending = next(call)
            while True:
                try:
                    answer = await pending
                except LossdError as error:
                    pending = call.throw(error)
                else:
                    pending = call.send(answer)
        except StopIteration as end:
            result: T = end.value
            return result

    return method


class AsyncClient(BaseClient):
    """`Client` for asyncio, with the same arguments and methods.

    It belongs to the event loop of its first call. Cancelling a task cancels its call on the
    server. A call's arrays must stay unchanged until it returns.
    """

    def _connect(self, link: Link, timeout: float | None) -> None:
        self._backend = AsyncBackend(AsyncChannel(link), timeout)

    async def close(self) -> None:
        await self._backend.channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    list_losses = awaiting(_calls.list_losses)
    evaluate = awaiting(_calls.evaluate)
    evaluate_batch = awaiting(_calls.evaluate_batch)
    boost = awaiting(_calls.boost)
    proximal = awaiting(_calls.proximal)
    fit = awaiting(_calls.fit)
    fit_batch = awaiting(_calls.fit_batch)
    predict = awaiting(_calls.predict)
    predict_batch = awaiting(_calls.predict_batch)
    compare = awaiting(_calls.compare)
    linear_objective = awaiting(_calls.linear_objective)
    smooth = awaiting(structure.smooth)
    smooth_batch = awaiting(structure.smooth_batch)
    watch = awaiting(structure.watch)
    watch_batch = awaiting(structure.watch_batch)
    complete = awaiting(structure.complete)
    filter = awaiting(structure.filter)
    barycenter = awaiting(structure.barycenter)
    center = awaiting(structure.center)

    def evaluate_stream(
        self, requests: Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]]
    ) -> AsyncIterator[Evaluation | LossdError]:
        """As `evaluate_batch`, but lazily and in bounded memory. The timeout is for each item."""

        async def converted() -> AsyncIterator[Request]:
            if isinstance(requests, AsyncIterable):
                async for item in requests:
                    yield _requests.evaluation(**item)
            else:
                for item in requests:
                    yield _requests.evaluation(**item)

        return self._backend.evaluate_stream(converted())
