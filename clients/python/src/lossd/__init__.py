"""lossd: batched losses with exact derivatives, and robust regression."""

from ._async_client import AsyncClient
from ._client import Client
from ._connection import Tls
from ._default import evaluate, fit, predict
from ._errors import InvalidRequest, LossdError
from ._results import Boosted, Concern, Evaluation, Fit, Groups, Path, Prediction, Sums
from ._storage import load_model, save_model
from ._summary import Coefficient, TermTest
from ._warnings import FitWarning
from .v1.model_pb2 import Model

__version__ = "0.2.0"

__all__ = [
    "AsyncClient",
    "Boosted",
    "Client",
    "Coefficient",
    "Concern",
    "Evaluation",
    "Fit",
    "FitWarning",
    "Groups",
    "InvalidRequest",
    "LossdError",
    "Model",
    "Path",
    "Prediction",
    "Sums",
    "TermTest",
    "Tls",
    "evaluate",
    "fit",
    "load_model",
    "predict",
    "save_model",
]
