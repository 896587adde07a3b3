"""From a model's scores to its responses, where no server is at hand."""

import numpy as np

from ._tensors import Array
from .v1.model_pb2 import LINK_HALF_LOGIT, LINK_LOG, LINK_LOGIT


def response(link: int, scores: Array) -> Array:
    if link in (LINK_LOGIT, LINK_HALF_LOGIT):
        logits = 2 * scores if link == LINK_HALF_LOGIT else scores
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    return np.asarray(np.exp(scores)) if link == LINK_LOG else scores
