"""How to reach a server, for a blocking channel or an asyncio one."""

from functools import cache
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from .._connection import Tls, is_local
from .._deadline import Deadline
from .retry import Retry

# Enough for one message to be encoded, one sent, one computed and one received at the same time.
CALLS_IN_FLIGHT = 4


@cache
def keep_freed_memory() -> None:
    """Frees one large block, untouched, so that glibc keeps up to twice that much from then on.

    Otherwise each message faults its pages in afresh, which triples the time of a call.
    """
    np.empty(30 << 20, np.uint8)


class Link:
    def __init__(self, address: str, token: str | None, tls: bool | Tls, retry: bool) -> None:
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
        self.credentials = None
        if tls:
            files = (tls.authority, tls.key, tls.certificate) if isinstance(tls, Tls) else ()
            pems = [None if file is None else Path(file).read_bytes() for file in files]
            self.credentials = grpc.ssl_channel_credentials(*pems)
        self.metadata = (("authorization", f"Bearer {token.strip()}"),) if token else ()
        self.address, self.options, self.retry, self.has_answered = address, options, retry, False

    def open(self, library: Any) -> Any:
        """A channel of `grpc` or of `grpc.aio`."""
        if self.credentials is None:
            return library.insecure_channel(self.address, self.options)
        return library.secure_channel(self.address, self.credentials, self.options)

    def retries(self, deadline: Deadline) -> Retry:
        return Retry(deadline, self.retry, self.has_answered)
