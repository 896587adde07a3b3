"""The client of lossd: batched losses with exact derivatives, and robust regression."""

from ._client import Client
from ._connection import Tls
from ._errors import InvalidRequest, LossdError
from ._results import Boosted, Concern, Evaluation, Fit, Groups, Prediction, Sums
from ._warnings import FitWarning
from .v1.model_pb2 import Model

__all__ = [
    "Boosted",
    "Client",
    "Concern",
    "Evaluation",
    "Fit",
    "FitWarning",
    "Groups",
    "InvalidRequest",
    "LossdError",
    "Model",
    "Prediction",
    "Sums",
    "Tls",
]
