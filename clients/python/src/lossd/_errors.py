"""Refusals as exceptions."""

import re
from collections.abc import Callable
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from .v1.fit_service_pb2 import CollinearFeatures

CODES = {code.value[0]: code for code in grpc.StatusCode}


class LossdError(Exception):
    """A call that failed.

    `reason` is stable, such as "OVERLOADED". `field` is the path at fault, such as "target[17]".
    `retry_after` is in seconds, and set where the server asked for a retry. Under
    "COLLINEAR_FEATURES", `redundant_columns` are those that the earlier ones explain.
    """

    redundant_columns: tuple[int, ...] = ()

    def __init__(
        self,
        message: str,
        code: str = "UNKNOWN",
        reason: str = "",
        field: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.code, self.reason = message, code, reason
        self.field, self.retry_after = field, retry_after


class InvalidRequest(LossdError, ValueError):
    """The request is at fault, so sending it again will not help."""


def invalid(field: str, problem: str, reason: str = "INVALID_PARAMETER") -> InvalidRequest:
    return InvalidRequest(f"{field} {problem}", "INVALID_ARGUMENT", reason, field)


def from_status(status: Any) -> LossdError:
    info, bad, retry, collinear = (
        error_details_pb2.ErrorInfo(),
        error_details_pb2.BadRequest(),
        error_details_pb2.RetryInfo(),
        CollinearFeatures(),
    )
    for detail in status.details:
        for known in (info, bad, retry, collinear):
            detail.Unpack(known)
    code = CODES[status.code].name
    kind = InvalidRequest if code in ("INVALID_ARGUMENT", "OUT_OF_RANGE") else LossdError
    field = bad.field_violations[0].field if bad.field_violations else None
    delay = retry.retry_delay.ToNanoseconds() / 1e9 if retry.HasField("retry_delay") else None
    error = kind(status.message, code, info.reason, field, delay)
    error.redundant_columns = tuple(collinear.redundant_columns)
    return error


def from_call(error: Any) -> LossdError:
    details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin")
    if details:
        return from_status(status_pb2.Status.FromString(details))
    return LossdError(error.details() or error.code().name, error.code().name)


def indexed(field: str, place: tuple[int, ...]) -> str:
    return field + "".join(f"[{index}]" for index in place)


def relocated(error: LossdError, place: Callable[[int], tuple[int, ...]]) -> LossdError:
    """The error of one chunk, with its first index turned into the caller's own."""
    found = re.match(r"(\w+)\[(\d+)\]", error.field or "")
    if not found or not error.field:
        return error
    path = indexed(found[1], place(int(found[2])))
    message, field = (text.replace(found[0], path, 1) for text in (error.message, error.field))
    return type(error)(message, error.code, error.reason, field)
