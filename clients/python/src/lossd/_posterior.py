"""A posterior's summary, and its draws for ArviZ."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ._errors import invalid
from ._groups import level_labels
from ._summary import interval_headings, table
from ._tensors import Array
from .v1.model_pb2 import Model

# Chains that never moved have an R-hat with hundreds of digits.
MOST_R_HAT = 1e6


class Parameter(NamedTuple):
    """A posterior mean, deviation and credible interval, and how far their draws can be trusted."""

    name: str
    estimate: float
    standard_error: float
    lower: float
    upper: float
    r_hat: float
    effective_size: float
    tail_effective_size: float


class Sampling(NamedTuple):
    """The chains of a posterior.

    `parameters` are the coefficients, the family's own, and the deviation of each random term.
    `diverging` is [chains, draws].
    """

    parameters: tuple[Parameter, ...]
    diverging: Array

    def sentence(self) -> str:
        chains, draws = self.diverging.shape
        return f"Draws: {draws} in each of {chains} chains; {self.diverging.sum()} diverged"


def sampling_of(reply: Any) -> Sampling:
    sampling = reply.sampling
    diverging = np.zeros((sampling.chains, sampling.draws), bool)
    diverging.flat[list(sampling.divergences)] = True
    parameters = (
        Parameter(*(getattr(line, name) for name in Parameter._fields))
        for line in (*reply.summary, *sampling.parameters)
    )
    return Sampling(tuple(parameters), diverging)


def posterior_table(sampling: Sampling, places: Iterable[int], level: float | None) -> list[str]:
    rows = [
        (*line, f"{min(r_hat, MOST_R_HAT):.3f}", f"{bulk:.0f}", f"{tail:.0f}")
        for *line, r_hat, bulk, tail in (sampling.parameters[place] for place in places)
    ]
    ends = interval_headings(level)
    return table(["", "estimate", "std. error", *ends, "R-hat", "bulk ESS", "tail ESS"], rows)


def inference_data(
    model: Model, sampling: Sampling | None, draws: Array | None, coefficients: int
) -> Any:
    """The coefficients are one variable, as their names may be any text. So is each random term."""
    if sampling is None:
        raise invalid("estimator", 'gave no draws; only "bayes" has them')
    if draws is None:
        raise invalid("diagnostics", "was not set, so the fit has no draws; set diagnostics=True")
    import arviz

    def allowed(name: str) -> str:
        """A slash would be read as a path."""
        return name.replace("/", "\N{DIVISION SLASH}")

    names = [line.name for line in sampling.parameters]
    posterior = {"coefficients": draws[..., :coefficients]}
    coords, dims = {"term": names[:coefficients]}, {"coefficients": ["term"]}
    for place in range(coefficients, len(names)):
        posterior[allowed(names[place])] = draws[..., place]
    start = len(names)
    for group in model.groups:
        name, labels = allowed(group.term), level_labels(group)
        posterior[name], dims[name] = draws[..., start : start + len(labels)], [f"{name} level"]
        coords[f"{name} level"] = [own if isinstance(own, str) else ":".join(own) for own in labels]
        start += len(labels)
    groups = {"posterior": posterior, "sample_stats": {"diverging": sampling.diverging}}
    # Before version 1, each group was a keyword.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, coords=coords, dims=dims)
    return arviz.from_dict(groups, coords=coords, dims=dims)
