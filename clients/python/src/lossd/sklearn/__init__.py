"""scikit-learn estimators that fit by lossd. A fitted one predicts with NumPy alone."""

from ._base import Keywords
from ._classifier import Classifier
from ._regressor import Regressor
from ._validated import ClassifierCV, RegressorCV

__all__ = ["Classifier", "ClassifierCV", "Regressor", "RegressorCV"]

# Pickles name them by this module, so that they do not depend on its inner layout.
for public in (Classifier, ClassifierCV, Keywords, Regressor, RegressorCV):
    public.__module__ = __name__
