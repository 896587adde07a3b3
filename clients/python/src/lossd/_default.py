"""Where to compute when the caller does not say, and the plain functions that compute there."""

import inspect
import os
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from importlib.util import find_spec
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args

from . import _calls
from ._client import Client, blocking
from ._errors import LossdError
from ._local import INSTALLING
from ._structure import calls as structure

P = ParamSpec("P")
T = TypeVar("T")


@cache
def has_engine() -> bool:
    return find_spec("lossd_engine") is not None


def new_client(**keywords: Any) -> Client:
    """The engine, unless it is not installed, or LOSSD_SERVER or `keywords` speak of a server."""
    of_server = any(value is not None for name, value in keywords.items() if name != "timeout")
    if of_server or os.environ.get("LOSSD_SERVER") or not has_engine():
        return Client(**keywords)
    return Client.local(**{name: keywords[name] for name in keywords.keys() & {"timeout"}})


def default_client() -> Client:
    """One client for all callers, until the process forks or its variables change."""
    return shared_client(os.getpid(), os.environ.get("LOSSD_SERVER"), os.environ.get("LOSSD_TOKEN"))


@lru_cache(1)
def shared_client(*_: object) -> Client:
    return new_client()


def plain(
    function: Callable[Concatenate[_calls.AnyBackend, P], _calls.Call[T]],
) -> Callable[P, T]:
    method = blocking(function)

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return method(default_client(), *arguments, **keywords)
        except LossdError as error:
            if error.code == "UNAVAILABLE" and not os.environ.get("LOSSD_SERVER"):
                error.add(f". Start a server, set LOSSD_SERVER, or {INSTALLING}")
            raise

    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[1:]
    result = get_args(signature.return_annotation)[-1]
    vars(call)["__signature__"] = signature.replace(parameters=parameters, return_annotation=result)
    # Pickle finds a function by this, as a pool of processes needs.
    call.__module__ = "lossd"
    return call


evaluate = plain(_calls.evaluate)
fit = plain(_calls.fit)
predict = plain(_calls.predict)
compare = plain(_calls.compare)
smooth = plain(structure.smooth)
smooth_batch = plain(structure.smooth_batch)
watch = plain(structure.watch)
watch_batch = plain(structure.watch_batch)
filter = plain(structure.filter)
complete = plain(structure.complete)
barycenter = plain(structure.barycenter)
center = plain(structure.center)
