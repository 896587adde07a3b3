"""From a model's scores to its responses, where no server is at hand."""

import math

import numpy as np

from ._tensors import Array
from .v1.model_pb2 import LINK_HALF_LOGIT, LINK_LOG, LINK_LOGIT, LINK_PROBIT


def response(link: int, scores: Array) -> Array:
    if link in (LINK_LOGIT, LINK_HALF_LOGIT):
        logits = 2 * scores if link == LINK_HALF_LOGIT else scores
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    if link == LINK_PROBIT:
        return np.asarray(np.vectorize(math.erfc, otypes=[float])(-scores / math.sqrt(2)) / 2)
    return np.asarray(np.exp(scores)) if link == LINK_LOG else scores
