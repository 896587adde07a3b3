import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from lossd.sklearn import Classifier, Regressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_scikit_learns_own_checks_pass(address, kind):
    check_estimator(kind(address=address))


def test_the_classifier_is_logistic_regression(address):
    x, y = make_classification(200, random_state=0)
    theirs = LogisticRegression(C=1 / (0.01 * 200), tol=1e-12, solver="newton-cholesky").fit(x, y)
    np.testing.assert_allclose(
        Classifier(l2=0.01, address=address).fit(x, y).predict_proba(x),
        theirs.predict_proba(x),
        1e-6,
    )


def test_a_repeated_feature_shares_its_coefficient_with_a_warning(address):
    x = np.arange(20.0)
    with pytest.warns(UserWarning, match="collinear"):
        model = Regressor(address=address).fit(
            np.column_stack([x, x]), np.where(x == 7, 500, 1 + 4 * x)
        )
    np.testing.assert_allclose([model.intercept_, *model.coef_], [1, 2, 2])
