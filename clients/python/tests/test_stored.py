"""What releases 0.1 and 0.2 stored opens whole."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from google.protobuf import json_format
from sklearn.base import clone

import lossd

FOLDER = Path(__file__).with_name("format-1")
FORMAT_2 = FOLDER.parents[3] / "tests/data/format-2"
ROW = np.array([[80.0, 27, 89]])
# R's lmrob on the stackloss data.
COEFFICIENTS, ERRORS = [0.938845, 0.579553, -0.112922], [5.2978, 0.117429, 0.262963, 0.06989]
FITTED = -41.524612 + ROW @ COEFFICIENTS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_a_model_opens_from_protobuf_and_json(client):
    model = lossd.Model.FromString((FOLDER / "model.bin").read_bytes())
    assert json_format.Parse((FOLDER / "model.json").read_text(), lossd.Model()) == model
    np.testing.assert_allclose(client.predict(model, ROW).response, FITTED, 1e-5)
    # At the origin the interval is the intercept's, and qt(0.975, 17) is 2.1098.
    width = np.diff(client.predict(model, 0 * ROW).confidence)
    np.testing.assert_allclose(width, 2 * 2.1098 * ERRORS[0], 1e-4)


def test_a_pickled_regressor_predicts_and_keeps_its_result():
    regressor = unpickled("regressor")
    np.testing.assert_allclose(regressor.predict(ROW), FITTED, 1e-5)
    fit = regressor.result_
    np.testing.assert_allclose(fit.standard_errors, ERRORS, 1e-4)
    assert fit.outliers.tolist() == [3, 20] and len(fit.residuals) == 21
    assert (fit.warnings, fit.outlier_scores) == ((), None) and "Fit(" in repr(fit)


def test_a_pickled_classifier_predicts():
    assert unpickled("classifier").predict([[80, 27, 89], [50, 18, 89]]).tolist() == [True, False]


def test_a_pickled_estimator_can_be_fitted_again_and_no_longer_shows_its_token(address):
    regressor = unpickled("with_token")
    assert regressor.connection == {"token": "old-secret"} and "old-secret" not in repr(regressor)
    assert b"old-secret" not in pickle.dumps(regressor)
    table = np.loadtxt(FOLDER.parents[3] / "examples/stackloss.csv", delimiter=",", skiprows=1)
    for estimator, target in [
        (regressor, table[:, 3]),
        (unpickled("classifier"), table[:, 3] > 15),
    ]:
        again = clone(estimator).set_params(address=address).fit(table[:, :3], target)
        np.testing.assert_allclose(again.coef_, estimator.coef_, atol=1e-7)


@pytest.mark.parametrize("name", ["formula", "by-group", "curve", "counts"])
def test_a_model_of_format_2_predicts_what_it_did(client, name):
    stored = lossd.load_model(FORMAT_2 / f"{name}.json")
    table = pd.read_csv(FORMAT_2 / f"{name}.csv")
    parts = table.groupby("Insul") if name == "by-group" else [(None, table)]
    for label, rows in parts:
        found = client.predict(stored if label is None else stored[label], rows)
        np.testing.assert_allclose(found.response, rows.fitted, 1e-12)
        ends = rows[["confidence_lower", "confidence_upper"]]
        np.testing.assert_allclose(found.confidence, ends, 1e-12)


def test_a_model_of_format_2_opens_from_protobuf():
    model = lossd.Model.FromString((FORMAT_2 / "formula.bin").read_bytes())
    assert model == lossd.load_model(FORMAT_2 / "formula.json")


@pytest.mark.parametrize("name", ["regressor", "regressor_cv", "classifier_cv"])
def test_a_pickled_estimator_of_format_2_predicts_what_it_did(name):
    estimator = pickle.loads((FORMAT_2 / f"{name}.pickle").read_bytes())
    rows = pd.read_csv(FOLDER.parents[3] / "examples/stackloss.csv").iloc[:4, :3]
    found = estimator.predict_proba(rows)[:, 1] if "classifier" in name else estimator.predict(rows)
    wanted = json.loads((FORMAT_2 / "pickled-predictions.json").read_text())[name]
    np.testing.assert_allclose(found, wanted, 1e-12)
    assert (getattr(estimator, "path_", None) is not None) == name.endswith("_cv")
