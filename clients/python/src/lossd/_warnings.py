"""A reply's warnings as Python's."""

import inspect
import os
import warnings
from collections import defaultdict
from collections.abc import Sequence

from ._results import Concern, Fit, Prediction
from ._summary import listed
from ._text import printable


class FitWarning(UserWarning):
    """A fit or a prediction was returned, but with a doubt. `reason` is stable, such as "TIES"."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(printable(message))
        self.reason = reason


def warn(warning: Warning) -> None:
    """Raises `warning` at the line of the first caller outside this package."""
    package, frame, level = os.path.dirname(__file__) + os.sep, inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def warn_of(result: Fit | Prediction) -> None:
    for concern in result.warnings:
        warn(FitWarning(concern.sentence(), concern.reason))


def warn_of_batch(results: Sequence[object], noun: str) -> None:
    """One warning for each reason, however many of the results have it."""
    found: defaultdict[str, dict[int, Concern]] = defaultdict(dict)
    for index, result in enumerate(results):
        for concern in result.warnings if isinstance(result, Fit | Prediction) else ():
            found[concern.reason][index] = concern
    for reason, concerns in found.items():
        indices = list(concerns)
        message = (
            f"{len(indices)} of {len(results)} {noun}s ({listed(indices)}) have {reason} in their"
            f" warnings. In {noun} {indices[0]}, {concerns[indices[0]].sentence()}"
        )
        warn(FitWarning(message, reason))
