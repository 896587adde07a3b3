"""The settings that both clients take."""

import os
from abc import ABC, abstractmethod
from typing import Any, TypeVar

from ._connection import Tls, is_local
from ._errors import invalid
from ._grpc.link import Link

C = TypeVar("C", bound="BaseClient")


class BaseClient(ABC):
    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool | Tls = False,
        timeout: float | None = 600,
        retry: bool = True,
        plaintext: bool = False,
    ) -> None:
        self._settings: dict[str, Any] = {
            "address": address,
            "tls": tls,
            "timeout": timeout,
            "retry": retry,
            "plaintext": plaintext,
        }
        address = address or os.environ.get("LOSSD_SERVER") or "127.0.0.1:50051"
        token = token or os.environ.get("LOSSD_TOKEN")
        if tls and plaintext:
            raise invalid("plaintext", "does not go with tls")
        if token and not (tls or plaintext or is_local(address)):
            raise invalid(
                "token",
                f"would cross the network to {address} unencrypted; "
                "pass tls=True, or plaintext=True if the network is trusted",
            )
        self._connect(Link(address, token, tls, retry), timeout)

    @abstractmethod
    def _connect(self, link: Link, timeout: float | None) -> None: ...

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no token. A client that is loaded takes LOSSD_TOKEN."""
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        BaseClient.__init__(self, **settings)

    def __copy__(self: C) -> C:
        return self

    def __deepcopy__(self: C, _: object) -> C:
        """A copy of whatever holds a client shares its connection, and so its token."""
        return self
