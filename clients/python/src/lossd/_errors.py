"""Refusals as exceptions."""

from typing import Any

from google.rpc import code_pb2, error_details_pb2

from ._text import printable
from .v1.error_pb2 import CollinearFeatures, Fault


class LossdError(Exception):
    """A call that failed.

    `reason` is stable, such as "OVERLOADED". `field` is the path at fault, such as "target[17]".
    `fault` has the same in parts: the `field` alone, the element's `index`, a table's `column`
    and the `problem`.
    `retry_after` is in seconds, and set where the server asked for a retry. Under
    "COLLINEAR_FEATURES", `redundant_columns` are those that the earlier ones explain.
    """

    fault: Fault | None = None
    redundant_columns: tuple[int, ...] = ()

    def __init__(
        self,
        message: str,
        code: str = "UNKNOWN",
        reason: str = "",
        field: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        message = printable(message)
        super().__init__(message)
        self.message, self.code, self.reason = message, code, reason
        self.field, self.retry_after = field, retry_after

    def add(self, words: str) -> None:
        """Adds to the message."""
        self.message += printable(words)
        self.args = (self.message,)


class InvalidRequest(LossdError, ValueError):
    """The request is at fault, so sending it again will not help."""


def invalid(
    field: str,
    problem: str,
    reason: str = "INVALID_PARAMETER",
    index: tuple[int, ...] = (),
    column: str = "",
) -> InvalidRequest:
    error = InvalidRequest("", "INVALID_ARGUMENT", reason)
    blame(error, Fault(field=field, index=index, column=column, problem=problem))
    return error


def blame(error: LossdError, fault: Fault) -> None:
    """Makes `error` speak of `fault`."""
    error.fault = fault
    error.field = fault.field + "".join(f"[{place}]" for place in fault.index)
    error.field += f".{printable(fault.column)}" if fault.column else ""
    error.message = printable(f"{error.field} {fault.problem}")
    error.args = (error.message,)


def from_status(status: Any) -> LossdError:
    info, bad, retry = (
        error_details_pb2.ErrorInfo(),
        error_details_pb2.BadRequest(),
        error_details_pb2.RetryInfo(),
    )
    fault, collinear = Fault(), CollinearFeatures()
    for detail in status.details:
        for known in (info, bad, retry, fault, collinear):
            detail.Unpack(known)
    code = code_pb2.Code.Name(status.code)
    kind = InvalidRequest if code in ("INVALID_ARGUMENT", "OUT_OF_RANGE") else LossdError
    field = bad.field_violations[0].field if bad.field_violations else None
    delay = retry.retry_delay.ToNanoseconds() / 1e9 if retry.HasField("retry_delay") else None
    error = kind(status.message, code, info.reason, field, delay)
    error.fault = fault if fault.problem else None
    error.redundant_columns = tuple(collinear.redundant_columns)
    return error
