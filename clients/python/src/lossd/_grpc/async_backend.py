"""Calls to a server from asyncio. The methods are those of `Backend`, as coroutines."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from typing import TypeVar

from .._backend import Request
from .._catalogue import Catalogue, by_name
from .._deadline import Deadline
from .._errors import LossdError
from .._results import Boosted, Evaluation, Fit, Prediction, Sums, fit_of
from .._tensors import Array
from .._wire import evaluation, fitting, prediction, steps
from .._wire.chunks import Chunks, fit_one_message
from .._wire.exchange import Exchange
from ..v1.loss_service_pb2 import ListLossesResponse, LossDescription
from .async_channel import AsyncChannel, abandon
from .link import CALLS_IN_FLIGHT

T = TypeVar("T")


class AsyncBackend:
    def __init__(
        self,
        channel: AsyncChannel,
        timeout: float | None,
        losses: dict[str, LossDescription] | None = None,
    ) -> None:
        self.channel, self.timeout, self.losses = channel, timeout, {} if losses is None else losses
        self.deadline = Deadline(timeout)

    def within(self, timeout: float | None) -> "AsyncBackend":
        return AsyncBackend(self.channel, self.timeout if timeout is None else timeout, self.losses)

    async def catalogue(self) -> Catalogue:
        if not self.losses:
            self.losses.update(by_name(await self.list_losses()))
        # It is known by now, so nothing is fetched.
        return Catalogue(ListLossesResponse, self.losses)

    async def exchange(self, exchange: Exchange[T]) -> T:
        return await self.channel.exchange(exchange, self.deadline)

    async def list_losses(self) -> ListLossesResponse:
        reply = await self.channel.unary("LossService/ListLosses", b"", self.deadline)
        losses: ListLossesResponse = ListLossesResponse.FromString(reply)
        return losses

    async def evaluate(self, request: Request) -> Evaluation:
        return await self.exchange(evaluation.evaluate(await self.catalogue(), request))

    async def evaluate_batch(self, requests: Iterable[Request]) -> list[Evaluation | LossdError]:
        return await self.exchange(evaluation.evaluate_batch(requests))

    async def evaluate_stream(
        self, requests: AsyncIterator[Request]
    ) -> AsyncIterator[Evaluation | LossdError]:
        """Each item is a batch of one, which tells its own refusal from a failure of the call."""
        in_flight: asyncio.Queue[asyncio.Task[list[Evaluation | LossdError]] | None] = (
            asyncio.Queue()
        )
        room = asyncio.Semaphore(CALLS_IN_FLIGHT)

        # A task of its own, as the next request may wait for the last result.
        async def send() -> None:
            try:
                async for request in requests:
                    in_flight.put_nowait(
                        asyncio.create_task(self.within(None).evaluate_batch([request]))
                    )
                    await room.acquire()
            finally:
                in_flight.put_nowait(None)

        sender = asyncio.create_task(send())
        try:
            while task := await in_flight.get():
                yield (await task)[0]
                room.release()
            await sender
        finally:
            left = [in_flight.get_nowait() for _ in range(in_flight.qsize())]
            await abandon([sender, *filter(None, left)])

    async def boost(self, request: Request) -> Boosted:
        return await self.exchange(steps.boost(await self.catalogue(), request))

    async def proximal(self, request: Request) -> Array:
        return await self.exchange(steps.proximal(await self.catalogue(), request))

    async def fit(self, request: Request, progress: bool) -> Fit:
        if fit_one_message(request.tensors) and not progress:
            return await self.exchange(fitting.fit(request))
        chunks = Chunks(request.tensors, pointwise=False)

        async def attempt(timeout: float | None) -> Fit:
            parts = fitting.upload(request.head, chunks)
            async with aclosing(
                self.channel.stream("FitService/FitStream", parts, timeout)
            ) as replies:
                with fitting.following(chunks.count, progress) as decoded:
                    *_, last = [decoded(reply) async for reply in replies]
            return fit_of(last.result)

        return await self.channel.link.retries(self.deadline).awaiting(attempt)

    async def fit_batch(
        self, requests: Iterable[Request], common: Request
    ) -> list[Fit | LossdError]:
        return await self.exchange(fitting.fit_batch(requests, common))

    async def predict(self, request: Request) -> Prediction:
        return await self.exchange(prediction.predict(request))

    async def predict_batch(
        self, requests: Iterable[Request], common: Request
    ) -> list[Prediction | LossdError]:
        return await self.exchange(prediction.predict_batch(requests, common))

    async def linear_objective(self, request: Request) -> Sums:
        return await self.exchange(steps.linear_objective(request))
