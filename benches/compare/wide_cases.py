"""Seeded sparse and wide tables, and the objectives of fits to them."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn.feature_extraction.text import TfidfTransformer

from .fit_cases import Array

# A word's frequency falls with its rank plus this, as in the Zipf-Mandelbrot law.
COMMON_WORDS = 30
# One word in so many says anything of the target.
WORDS_A_SIGNAL = 20


def documents(rows: int, words: int, entries: int) -> Any:
    """TF-IDF rows of unit length, with about `entries` in all."""
    rng = np.random.default_rng(0)
    shares = 1 / (np.arange(words) + COMMON_WORDS)
    # A few draws repeat a word.
    draws = int(1.03 * entries)
    places = rng.integers(rows, size=draws), rng.choice(words, draws, p=shares / shares.sum())
    shuffled = rng.permutation(words).astype(np.int32)[places[1]]
    counts = sparse.csr_matrix((np.ones(draws), (places[0], shuffled)), shape=(rows, words))
    return TfidfTransformer().fit_transform(counts)


def deviations(x: Any) -> Array:
    return np.ravel(np.sqrt(x.power(2).mean(axis=0) - np.square(x.mean(axis=0))))


def unit_variance(x: Any) -> Any:
    spreads = deviations(x)
    return x @ sparse.diags(1 / np.where(spreads > 0, spreads, 1))


def signals(x: Any, outputs: int) -> Array:
    """Scores of variance 1, each from a few of the columns."""
    rng, shape = np.random.default_rng(1), (x.shape[1], outputs)
    scores = x @ (rng.normal(size=shape) * (rng.integers(WORDS_A_SIGNAL, size=shape) == 0))
    return np.asarray((scores - scores.mean(axis=0)) / scores.std(axis=0))


def amounts(x: Any) -> Array:
    return np.asarray(signals(x, 1)[:, 0] + np.random.default_rng(2).normal(0, 0.5, x.shape[0]))


def labels(x: Any) -> Array:
    return (amounts(x) > 0).astype(float)


def classes(x: Any, count: int) -> Array:
    noise = np.random.default_rng(2).gumbel(0, 0.4, (x.shape[0], count))
    return np.asarray((signals(x, count) + noise).argmax(axis=1), float)


def correlated(rows: int, columns: int) -> Array:
    """Dense columns of variance 1, each correlated by 0.5 with its neighbours."""
    x = np.random.default_rng(0).normal(size=(rows, columns))
    for column in range(1, columns):
        x[:, column] = 0.5 * x[:, column - 1] + 0.75**0.5 * x[:, column]
    return x


def mean_loss(loss: str, scores: Array, y: Array) -> float:
    if loss == "cross_entropy":
        return float(np.mean(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y.astype(int)]))
    margins = scores.ravel() * (2 * y - 1)
    each = {
        "hinge": lambda: np.maximum(0, 1 - margins),
        "squared_hinge": lambda: np.maximum(0, 1 - margins) ** 2,
        "binary_cross_entropy": lambda: np.logaddexp(0, -margins),
        "squared_error": lambda: (scores.ravel() - y) ** 2,
    }
    return float(np.mean(each[loss]()))
