"""Where a server is, and how it is trusted. Pickled estimators name `Tls` in this module."""

import ipaddress
import os
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Tls:
    """PEM files. With no `authority`, the usual roots are trusted."""

    authority: str | os.PathLike[str] | None = None
    certificate: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None


def is_local(address: str) -> bool:
    """Whether `address` is a Unix socket, or names only this machine's loopback."""
    scheme, _, rest = address.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return True
    hosts = rest.rpartition("/")[2] if scheme in ("dns", "ipv4", "ipv6") else address
    return all(map(is_loopback, hosts.split(",")))


def is_loopback(host_and_port: str) -> bool:
    try:
        host = urlsplit(f"//{host_and_port}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
