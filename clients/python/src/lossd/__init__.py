"""lossd: batched losses with exact derivatives, and robust regression."""

from ._async_client import AsyncClient
from ._client import Client
from ._comparisons import Comparison, Comparisons
from ._connection import Tls
from ._default import (
    barycenter,
    center,
    compare,
    complete,
    evaluate,
    fit,
    predict,
    smooth,
    smooth_batch,
    watch,
    watch_batch,
)

# It stays out of __all__, so that `from lossd import *` does not hide the builtin.
from ._default import filter as filter
from ._errors import InvalidRequest, LossdError
from ._groups import Component
from ._posterior import Parameter, Sampling
from ._results import Boosted, Concern, Evaluation, Fit, Groups, Path, Prediction, Sums
from ._storage import load_model, save_model
from ._structure.filtering import Filtered
from ._structure.results import Barycenter, Center, Completed, Edge, Event, Smoothed, Watched
from ._summary import Coefficient, TermTest
from ._warnings import FitWarning
from .v1.model_pb2 import Model
from .v1.watch_pb2 import WatchState

__version__ = "0.3.0"

__all__ = [
    "AsyncClient",
    "Barycenter",
    "Boosted",
    "Center",
    "Client",
    "Coefficient",
    "Comparison",
    "Comparisons",
    "Completed",
    "Component",
    "Concern",
    "Edge",
    "Evaluation",
    "Event",
    "Filtered",
    "Fit",
    "FitWarning",
    "Groups",
    "InvalidRequest",
    "LossdError",
    "Model",
    "Parameter",
    "Path",
    "Prediction",
    "Sampling",
    "Smoothed",
    "Sums",
    "TermTest",
    "Tls",
    "WatchState",
    "Watched",
    "barycenter",
    "center",
    "compare",
    "complete",
    "evaluate",
    "fit",
    "load_model",
    "predict",
    "save_model",
    "smooth",
    "smooth_batch",
    "watch",
    "watch_batch",
]
