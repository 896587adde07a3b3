"""A filter of a state-space model, as a PyTorch layer."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._client import Client
from .._default import default_client
from .._errors import invalid
from .._structure.filtering import Filtered, texts
from .._tables import may_use
from ._evaluation import at_least_float32
from ._kernel import to_numpy

EQUATIONS = ("transition", "observation", "process_covariance", "observation_covariance")
RANDOM_METHODS = ("sampled", "particle")
# The arguments of `filter` that the layer sets itself, or has no use for.
TAKEN = ("inputs", "gradient", "vector", "covariances", "estimate", "outlier_threshold")


class FilterOutput(NamedTuple):
    """`loss` has one value for each series. No gradient passes through `deviations`."""

    loss: Tensor
    states: Tensor
    deviations: Tensor


class Filter(torch.nn.Module):
    """`Filter(states=..., transition=..., ...)(series, noise=network(x), gain=parameter)`.

    It takes the model as `lossd.filter` does. `series` is [..., T, m], or [..., T] for one channel.
    Each keyword of a call is a name in the expressions: a parameter if its tensor has no axes, and
    otherwise an input that is broadcast to [..., T]. These get gradients, from `loss` and from
    `states`. Without a `seed`, a random method takes a new one from PyTorch at each call.
    """

    def __init__(self, client: Client | None = None, **model: Any) -> None:
        super().__init__()
        for name in model.keys() & TAKEN:
            raise invalid(name, "is no setting of the layer; give it to lossd.filter")
        self.client, self.model = client, model

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.model.items())

    # The compiler cannot trace a call to lossd, and runs it as it is.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, series: Tensor, /, **values: Tensor | float) -> FilterOutput:
        if series.requires_grad and torch.is_grad_enabled():
            advice = 'pass it as an input z, and observe "x - z" against a series of zeros'
            raise invalid("series", f"gets no gradient; detach it, or {advice}")
        if len(texts(self.model.get("observation", ()))) == 1 and series.shape[1:][-1:] != (1,):
            series = series[..., None]
        if series.ndim < 2 or not series.numel():
            raise invalid("series", f"has shape {list(series.shape)}; it must be [..., T, m]")
        batch, rows = series.shape[:-2], series.shape[:-1]
        tensors = [series, *(own for own in values.values() if isinstance(own, Tensor))]
        dtype = at_least_float32(reduce(torch.promote_types, (own.dtype for own in tensors)))
        given = [per_series(name, own, rows) for name, own in values.items()]
        flat = series.reshape(-1, *series.shape[-2:])
        calls = self.calls(flat, dict(zip(values, given, strict=True)))
        outputs = Filtering.apply(calls, list(values), torch.is_grad_enabled(), *given)
        shaped = (own.reshape((*batch, *own.shape[1:])) for own in outputs)
        return FilterOutput(*(own.to(series.device, dtype) for own in shaped))

    def calls(self, series: Tensor, values: Mapping[str, Tensor]) -> list[Callable[..., Filtered]]:
        """One for each series. They hold copies, as the backward pass may make them again."""
        client, model = self.client or default_client(), dict(self.model)
        arrays = {name: to_numpy(name, own).copy() for name, own in values.items()}
        scalars = {name: values[name].item() for name in arrays if not values[name].ndim}
        for name in arrays.keys() - scalars.keys():
            if not any(may_use(text, name) for key in EQUATIONS for text in texts(model[key])):
                raise invalid(name, "is an input that no expression uses")
        model["parameters"] = dict(model.get("parameters") or {}) | scalars
        is_random = model.get("method") in RANDOM_METHODS
        first = model.pop("seed", None)
        if first is None:
            first = int(torch.randint(1 << 62, ())) if is_random else 0
        return [
            partial(
                client.filter,
                own,
                inputs={name: arrays[name][place] for name in arrays if name not in scalars},
                seed=first + place * is_random,
                **model,
            )
            for place, own in enumerate(to_numpy("series", series).copy())
        ]


def per_series(name: str, value: Tensor | float, rows: torch.Size) -> Tensor:
    """A parameter as it is, and an input with a row for each series."""
    tensor = value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.float64)
    try:
        return tensor.expand(rows).reshape(-1, rows[-1]) if tensor.ndim else tensor
    except RuntimeError:
        problem = f"has shape {list(tensor.shape)}; it must have no axes, or fit {list(rows)}"
        raise invalid(name, problem) from None


def slopes(results: Sequence[Filtered], name: str) -> Tensor:
    """The gradient of each series by one name."""
    each = [(own.parameter_gradient or {}) | (own.input_gradient or {}) for own in results]
    return torch.from_numpy(np.array([own[name] for own in each]))


class Filtering(torch.autograd.Function):
    """The loss's gradient comes with its value. That of the states takes a second call."""

    @staticmethod
    def forward(
        ctx: Any,
        calls: list[Callable[..., Filtered]],
        names: list[str],
        is_recorded: bool,
        *values: Tensor,
    ) -> tuple[Tensor, ...]:
        gradient = is_recorded and any(ctx.needs_input_grad)
        results = [call(gradient=gradient) for call in calls]
        ctx.calls, ctx.names, ctx.results = calls, names, results
        ctx.devices = [own.device for own in values]
        outputs = [
            torch.from_numpy(np.array([getattr(own, field) for own in results]))
            for field in FilterOutput._fields
        ]
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(outputs[-1])
        return tuple(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *outers: Any) -> tuple[Tensor | None, ...]:
        of_loss, of_states, _ = outers
        # Each has some results, and what each one's gradient is multiplied by.
        terms = [] if of_loss is None else [(ctx.results, of_loss)]
        if of_states is not None:
            pairs = zip(ctx.calls, of_states.numpy(), strict=True)
            results = [call(gradient=True, vector=vector) for call, vector in pairs]
            terms.append((results, torch.ones(len(results), dtype=torch.float64)))

        def gradient(name: str) -> Tensor:
            each = [(slopes(results, name), factors) for results, factors in terms]
            parts = [own @ by if own.ndim == 1 else own * by[:, None] for own, by in each]
            return torch.stack(parts).sum(0)

        wanted = zip(ctx.names, ctx.devices, ctx.needs_input_grad[3:], strict=True)
        found = [gradient(name).to(to) if needs and terms else None for name, to, needs in wanted]
        return None, None, None, *found
