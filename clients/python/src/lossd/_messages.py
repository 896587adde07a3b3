"""Keyword arguments to request messages."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from google.protobuf.message import Message

from ._arrays import as_array, cluster_ids
from ._errors import invalid
from ._tensors import DTYPES
from .v1 import fit_service_pb2, loss_pb2
from .v1.tensor_pb2 import Tensor

FAMILIES = [name.removeprefix("FAMILY_").lower() for name in fit_service_pb2.Family.keys()[1:]]
# What other libraries call it.
LEAST_SQUARES = ("ols", "ls", "lm", "lmer", "feols", "reml", "least_squares", "squared_error")


def check_name(field: str, name: str, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        near = difflib.get_close_matches(str(name), known) or known
        advice = f"did you mean {' or '.join(near)}?" if near else "there is none to set"
        raise invalid(field, f"has no {name!r}; {advice}")


def message(kind: Any, within: str = "", /, **fields: Any) -> Any:
    """A message of `kind`. A value of the wrong type is refused by its name, under `within`."""
    try:
        return kind(**fields)
    except (TypeError, ValueError, OverflowError) as error:
        for name, value in fields.items():
            try:
                kind(**{name: value})
            except (TypeError, ValueError, OverflowError):
                if isinstance(value, dict) and isinstance(getattr(kind(), name), Message):
                    message(type(getattr(kind(), name)), f"{within}{name}.", **value)
                raise invalid(within + name, f"cannot be {value!r:.60}: {error}") from None
        raise


def numbers_by_name(field: str, given: Any) -> dict[str, float]:
    """From a mapping or from pairs."""
    try:
        numbers = dict(given)
        learnt = [name for name, own in numbers.items() if getattr(own, "requires_grad", False)]
        if not learnt:
            return {name: np.asarray(number).item() for name, number in numbers.items()}
    except (TypeError, ValueError):
        raise invalid(field, f"cannot be {given!r:.60}; give one number for each name") from None
    problem = f"has {learnt[0]!r}, which needs a gradient and would get none; detach it"
    raise invalid(field, problem + ", or name it in predictions" * ("expression" in field))


def loss_message(name: str, parameters: dict[str, Any]) -> loss_pb2.Loss:
    """A weighted sum's `terms` are (weight, name) or (weight, name, parameters)."""
    losses: Any = loss_pb2.Loss.DESCRIPTOR.fields_by_name
    if isinstance(name, str) and any(sign in name for sign in "(*^+/"):
        raise invalid("loss", f'has no {name!r}; a written loss is "expression" with text={name!r}')
    check_name("loss", name, list(losses))
    values = {key: value for key, value in parameters.items() if value is not None}
    for key, value in values.items():
        known = list(losses[name].message_type.fields_by_name)
        if name == "expression" and key not in known and isinstance(value, int | float):
            raise invalid("loss.expression", f"has no {key!r}; give parameters={ {key: value}!r}")
        check_name(f"loss.{name}", key, known)
        if key == "terms":
            values[key] = [
                {"weight": term[0], "loss": loss_message(term[1], dict(*term[2:]))}
                for term in value
            ]
        elif key == "parameters":
            values[key] = numbers_by_name(f"loss.{name}.{key}", value)
        elif key in ("predictions", "targets") and isinstance(value, str):
            values[key] = [value]
        else:
            values[key] = np.ravel(value).tolist() if np.ndim(value) else np.asarray(value).item()
    loss: loss_pb2.Loss = message(loss_pb2.Loss, "loss.", **{name: values})
    return loss


def enum_value(field: str, value: str, *known: str) -> str:
    """The full name of an enum's value, which may be given with or without its prefix."""
    name = repr(value) if value is None else str(value).lower().removeprefix(f"{field}_")
    check_name(field, name, known)
    return f"{field}_{name}".upper()


def listed(name: str, values: Any) -> list[float]:
    numbers: list[float] = as_array(name, values).ravel().tolist()
    if not numbers:
        raise invalid(name, "is empty")
    return numbers


def cross_validation_message(given: Any, options: dict[str, Any]) -> Any:
    """From True or a dict of settings. It takes any others out of `options`."""
    kind = fit_service_pb2.CrossValidation
    names = list(kind.DESCRIPTOR.fields_by_name)
    if given is not True and not isinstance(given, Mapping):
        raise invalid(
            "cross_validation", f"is {given!r:.60}; it must be True or a dict of settings"
        )
    settings = {} if given is True else {k: v for k, v in given.items() if v is not None}
    for name in options.keys() & names:
        if name in settings:
            raise invalid(name, "is set in cross_validation too; give one or the other")
        settings[name] = options.pop(name)
    for name in settings:
        check_name("cross_validation", name, names)
    if "rule" in settings:
        settings["rule"] = enum_value("rule", settings["rule"], "minimum", "one_standard_error")
    if "penalties" in settings:
        settings["penalties"] = listed("penalties", settings["penalties"])
    if "fold" in settings:
        ids = cluster_ids(settings["fold"], "fold")
        settings["fold"] = Tensor(shape=ids.shape, dtype=DTYPES[ids.dtype], data=ids.tobytes())
    return message(kind, "penalized.cross_validation.", **settings)


def refuse_misplaced(key: str, estimator: str, loss: str | None) -> None:
    """Says where a keyword belongs, if that is with another estimator and not with `loss`."""
    losses: Any = loss_pb2.Loss.DESCRIPTOR.fields_by_name
    if loss in losses and key in losses[loss].message_type.fields_by_name:
        return
    if key in fit_service_pb2.CrossValidation.DESCRIPTOR.fields_by_name:
        raise invalid(key, 'goes with the estimator "penalized" and cross_validation=True')
    descriptor: Any = fit_service_pb2.FitRequest.DESCRIPTOR
    for other in descriptor.oneofs_by_name["estimator"].fields:
        if key in other.message_type.fields_by_name and key != "delta":
            raise invalid(estimator, f'has no {key!r}; that goes with the estimator "{other.name}"')


def fit_message(
    estimator: str, loss: str | None, options: dict[str, Any]
) -> fit_service_pb2.FitRequest:
    """Each of `options` goes to the request, the estimator or the loss: the first that has it."""
    descriptor: Any = fit_service_pb2.FitRequest.DESCRIPTOR
    if str(estimator).lower() in LEAST_SQUARES:
        problem = f'has no {estimator!r}; least squares is "penalized" with loss="squared_error"'
        raise invalid("estimator", problem)
    check_name(
        "estimator",
        estimator,
        [field.name for field in descriptor.oneofs_by_name["estimator"].fields],
    )
    own = descriptor.fields_by_name[estimator].message_type.fields_by_name
    rest = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in options.items()
        if value is not None
    }
    general: dict[str, Any] = {
        key: rest.pop(key) for key in list(rest) if key in descriptor.fields_by_name
    }
    settings = {key: rest.pop(key) for key in list(rest) if key in own}
    if "inference" in general:
        general["inference"] = enum_value(
            "inference", general["inference"], "autocorrelated", "asymptotic"
        )
    if "weight_kind" in general:
        general["weight_kind"] = enum_value(
            "weight_kind", general["weight_kind"], "counts", "sampling"
        )
    if "scale" in settings:
        settings["scale"] = enum_value("scale", settings["scale"], "mad", "joint")
    if "family" in settings:
        settings["family"] = enum_value("family", settings["family"], *FAMILIES)
    if "taus" in settings:
        settings["taus"] = listed("taus", settings["taus"])
    if (validation := settings.pop("cross_validation", False)) is not False:
        settings["cross_validation"] = cross_validation_message(validation, rest)
        # The message cannot tell False from unset.
        if settings.get("standardize") is False:
            raise invalid("standardize", "is False, but cross_validation always standardises")
    loss = loss or (
        "huber" if estimator == "m" or (estimator == "curve" and "delta" in rest) else None
    )
    for key in rest:
        refuse_misplaced(key, estimator, loss)
    if loss:
        if "loss" not in own:
            problem = "has no 'loss'; that goes with the estimator \"penalized\""
            raise invalid(estimator, problem + ', or with "m" for a robust one such as "huber"')
        settings["loss"] = loss_message(loss, rest)
    elif rest:
        check_name(estimator, next(iter(rest)), list(own))
    general[estimator] = settings
    request: fit_service_pb2.FitRequest = message(fit_service_pb2.FitRequest, **general)
    return request
