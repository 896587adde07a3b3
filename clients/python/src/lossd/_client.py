"""The blocking client."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _calls, _requests
from ._backend import Backend
from ._base_client import BaseClient
from ._catalogue import Catalogue
from ._errors import LossdError
from ._grpc.backend import GrpcBackend
from ._grpc.channel import Channel
from ._grpc.link import Link
from ._local import LocalBackend, engine_with, thread_count
from ._results import Evaluation
from ._structure import calls as structure
from ._wire.backend import ExchangingBackend

P = ParamSpec("P")
T = TypeVar("T")


def blocking(
    function: Callable[Concatenate[_calls.AnyBackend, P], _calls.Call[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(function)
    def method(self: "Client", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        call, answer = function(self._backend, *arguments, **keywords), None
        try:
            while True:
                answer = call.send(answer)
        except StopIteration as end:
            result: T = end.value
            return result

    return method


class Client(BaseClient):
    """A connection to lossd. It may be shared between threads.

    `address` is HOST:PORT or unix:PATH. It and `token` default to LOSSD_SERVER and LOSSD_TOKEN.
    `timeout` is each call's deadline in seconds, retries included, unless the call has its own.
    With `retry`, a call that meets overload is sent again when the server says, and one that cannot
    connect a few times.
    A token goes to another machine only with `tls`, or unencrypted with `plaintext`.
    """

    def _connect(self, link: Link, timeout: float | None) -> None:
        self._use(GrpcBackend(Channel(link), timeout))

    @staticmethod
    def local(*, timeout: float | None = 600, threads: int | None = None) -> "Client":
        """A client that computes in this process, and needs the extension lossd-engine.

        `threads` defaults to LOSSD_THREADS, to OMP_NUM_THREADS, or to the number of cores.
        """
        return LocalClient(timeout, threads)

    def _use(self, backend: ExchangingBackend) -> None:
        self._backend: Backend = backend
        self._catalogue = Catalogue(lambda: backend.within(None).list_losses(), backend.losses)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    list_losses = blocking(_calls.list_losses)
    evaluate = blocking(_calls.evaluate)
    evaluate_batch = blocking(_calls.evaluate_batch)
    boost = blocking(_calls.boost)
    proximal = blocking(_calls.proximal)
    fit = blocking(_calls.fit)
    fit_batch = blocking(_calls.fit_batch)
    predict = blocking(_calls.predict)
    predict_batch = blocking(_calls.predict_batch)
    compare = blocking(_calls.compare)
    linear_objective = blocking(_calls.linear_objective)
    smooth = blocking(structure.smooth)
    smooth_batch = blocking(structure.smooth_batch)
    watch = blocking(structure.watch)
    watch_batch = blocking(structure.watch_batch)
    complete = blocking(structure.complete)
    filter = blocking(structure.filter)
    barycenter = blocking(structure.barycenter)
    center = blocking(structure.center)

    def evaluate_stream(
        self, requests: Iterable[Mapping[str, Any]]
    ) -> Iterator[Evaluation | LossdError]:
        """As `evaluate_batch`, but lazily, in bounded memory and with no deadline. Each request's
        arrays must stay unchanged until its result has come."""
        return self._backend.evaluate_stream(_requests.evaluation(**item) for item in requests)


class LocalClient(Client):
    def __init__(self, timeout: float | None, threads: int | None) -> None:
        self._settings = {"timeout": timeout, "threads": threads}
        self._use(LocalBackend(engine_with(thread_count(threads)), timeout, {}))

    def __setstate__(self, settings: dict[str, Any]) -> None:
        LocalClient.__init__(self, **settings)
