"""Newton's method for a convex function whose every evaluation is a pass over the data."""

from collections.abc import Callable

import numpy as np

from ._errors import LossdError
from ._tensors import Array

# A value, its gradient and its hessian; or None outside the function's domain.
Jet = tuple[float, Array, Array] | None
MOST_PASSES = 300


def minimise(
    function: Callable[[Array], Jet],
    point: Array,
    metric: Array,
    radius: float,
    enough: Callable[[Array], bool] = lambda _: False,
) -> Array:
    """Steps are measured by `metric`, and damped to within a `radius` that follows their success.

    So a hessian of zero, as Huber's is far from the minimum, does no harm. It also stops at a
    point that is `enough`.
    """

    def length(vector: Array) -> float:
        return float(np.sqrt(vector @ metric @ vector))

    def steepness(gradient: Array) -> float:
        return float(np.sqrt(gradient @ np.linalg.solve(metric, gradient)))

    here, tiny_steps = function(point), 0
    for _ in range(MOST_PASSES):
        if here is None:
            break
        value, gradient, hessian = here
        if not gradient.any() or enough(point):
            return point
        step = -np.linalg.solve(hessian + steepness(gradient) / radius * metric, gradient)
        # Nearly collinear columns raise the floor of rounding, which steps then never get under.
        tiny_steps = tiny_steps + 1 if length(step) <= 1e-9 * length(point) else 0
        if length(step) <= 4e-16 * length(point) or tiny_steps == 20:
            return point
        there = function(point + step)
        # Near the minimum the values differ by less than their rounding, and slopes must decide.
        if there is not None and (
            there[1] @ step <= 0
            or there[0] < value + 0.1 * (gradient @ step) - 1e-13 * abs(value)
            or (
                there[0] <= value + 1e-13 * abs(value)
                and there[1] @ step < -0.5 * (gradient @ step)
            )
        ):
            point, here, radius = point + step, there, max(radius, 4 * length(step))
        else:
            radius = length(step) / 4
    raise LossdError(
        f"the fit did not settle in {MOST_PASSES} passes; if the classes are separable, set l2",
        "FAILED_PRECONDITION",
        "NOT_CONVERGED",
    )
