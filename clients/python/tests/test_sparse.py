"""Sparse features, in every form and by every route."""

import asyncio
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.svm import SVC

import lossd

ROWS, WIDTH, L2 = 40, 12, 0.5
RIDGE = {"estimator": "penalized", "loss": "squared_error", "l2": L2, "tolerance": 1e-13}
# A ridge with an objective below 2 is within sqrt(2 * 2 * tolerance / L2) of its minimum.
CLOSE = 1e-6

RNG = np.random.default_rng(0)
COUNTS = RNG.integers(1, 4, (ROWS, WIDTH)) * (RNG.random((ROWS, WIDTH)) < 0.3)
TARGET = RNG.normal(size=ROWS)


def ridge(x, y):
    return Ridge(alpha=L2 * len(y) / 2).fit(x, y)


def shuffled_halves(dense):
    """A CSR with 64-bit indices, each of whose entries is two halves, in falling columns."""
    rows, columns = np.nonzero(dense[:, ::-1])
    columns = dense.shape[1] - 1 - columns
    matrix = sparse.csr_array(dense.shape)
    matrix.indptr = 2 * np.searchsorted(rows, np.arange(len(dense) + 1))
    matrix.indices, matrix.data = columns.repeat(2), dense[rows, columns].repeat(2) / 2
    return matrix


def sparse_frame(dense):
    names = [f"word{place}" for place in range(dense.shape[1])]
    return pd.DataFrame(dense, columns=names).astype(pd.SparseDtype(float, 0))


def skewed(rows=3000, width=2000):
    """A matrix of 3.6 MB, nearly all in its first 150 rows. Most of the others are empty."""
    rng = np.random.default_rng(1)
    light = sparse.random_array((rows - 150, width), density=1e-4, rng=rng)
    return sparse.vstack([sparse.csr_array(rng.normal(size=(150, width))), light], format="csr")


FORMS = {
    **{
        f"{form}_{kind}": getattr(sparse, f"{form}_{kind}")
        for form in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
        for kind in ("array", "matrix")
    },
    **{
        dtype: lambda dense, dtype=dtype: sparse.csr_array(dense.astype(dtype))
        for dtype in ("bool", "int8", "uint16", "uint64", "float32", "longdouble")
    },
    "unsorted and repeated": shuffled_halves,
    "no entries": lambda dense: sparse.csr_array(dense.shape),
    "one axis": lambda dense: sparse.coo_array(dense[:, 0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_scikit_learns_ridge(client, form):
    matrix = FORMS[form](COUNTS)
    dense = matrix.toarray().reshape(ROWS, -1).astype(float)
    fit, theirs = client.fit(matrix, TARGET, **RIDGE), ridge(dense, TARGET)
    np.testing.assert_allclose(fit.coefficients, theirs.coef_, atol=CLOSE)
    np.testing.assert_allclose(
        client.predict(fit, matrix).score, dense @ fit.coefficients + fit.intercept, atol=1e-12
    )


def test_the_callers_matrix_is_not_changed(client):
    matrix = shuffled_halves(COUNTS.repeat(10, axis=0))
    before = [part.tolist() for part in (matrix.indptr, matrix.indices, matrix.data)]
    client.predict(client.fit(matrix, TARGET.repeat(10), **RIDGE), matrix)
    assert [part.tolist() for part in (matrix.indptr, matrix.indices, matrix.data)] == before


def test_a_fit_with_no_penalty_is_least_squares(client):
    fit = client.fit(sparse.csr_array(COUNTS), TARGET, "penalized", loss="squared_error")
    np.testing.assert_allclose(fit.coefficients, LinearRegression().fit(COUNTS, TARGET).coef_)
    assert fit.duality_gap is None


def test_the_gap_bounds_the_distance_from_libsvms_objective(client):
    signs, l2 = np.sign(TARGET), 0.05
    theirs = SVC(kernel="linear", C=1 / (l2 * ROWS), tol=1e-9).fit(COUNTS, signs)

    def objective(coefficients, intercept):
        margins = signs * (COUNTS @ coefficients + intercept)
        return np.maximum(0, 1 - margins).mean() + l2 / 2 * coefficients @ coefficients

    matrix = sparse.csr_array(COUNTS)
    fit = client.fit(matrix, signs, "penalized", loss="hinge", l2=l2, tolerance=1e-3)
    ours = objective(fit.coefficients, fit.intercept)
    assert fit.duality_gap <= 1e-3 and "Duality gap" in str(fit)
    assert ours * (1 - fit.duality_gap) <= objective(theirs.coef_[0], theirs.intercept_[0]) + 1e-12
    with pytest.raises(lossd.InvalidRequest, match="tolerance"):
        client.fit(matrix, signs, "penalized", loss="hinge", tolerance=1e-3)


def test_a_sparse_frame_keeps_its_names_and_is_matched_by_them(client):
    frame, theirs = sparse_frame(COUNTS), ridge(COUNTS, TARGET)
    fit = client.fit(frame, TARGET, **RIDGE)
    np.testing.assert_allclose(fit.to_frame().estimate[frame.columns], theirs.coef_, atol=CLOSE)
    np.testing.assert_allclose(
        client.predict(fit, frame.iloc[:, ::-1]).score, COUNTS @ fit.coefficients + fit.intercept
    )
    with pytest.raises(lossd.InvalidRequest, match="word3"):
        client.predict(fit, frame.drop(columns="word3"))


def test_a_frame_that_leaves_out_ones_is_not_read_as_zeros(client):
    frame = pd.DataFrame(COUNTS).astype(pd.SparseDtype(float, 1))
    np.testing.assert_allclose(
        client.fit(frame, TARGET, **RIDGE).coefficients, ridge(COUNTS, TARGET).coef_, atol=CLOSE
    )


def test_batches_take_their_own_matrices_or_a_common_one(client):
    matrix, targets = sparse.csc_array(COUNTS), [TARGET, TARGET[::-1]]
    want = [ridge(COUNTS, y).coef_ for y in targets]
    for fits in (
        client.fit_batch([(matrix, y) for y in targets], **RIDGE),
        client.fit_batch(targets, common=matrix, **RIDGE),
    ):
        np.testing.assert_allclose([fit.coefficients for fit in fits], want, atol=CLOSE)
    scores = [COUNTS @ fit.coefficients + fit.intercept for fit in fits]
    for predictions in (
        client.predict_batch([(fit, matrix) for fit in fits]),
        client.predict_batch(fits, matrix),
    ):
        np.testing.assert_allclose([own.score for own in predictions], scores)


def test_rows_of_uneven_length_are_cut_to_fit_a_message(serve):
    matrix, address = skewed(), serve("--max-message-mib=3")
    target = np.random.default_rng(2).normal(size=matrix.shape[0])
    theirs = Ridge(alpha=L2 * len(target) / 2, tol=1e-12).fit(matrix, target)

    async def fit_and_predict():
        async with lossd.AsyncClient(address) as client:
            fit = await client.fit(matrix, target, **RIDGE)
            return fit, await client.predict(fit, matrix)

    with lossd.Client(address) as client:
        fit = client.fit(matrix, target, **RIDGE)
        results = [(fit, client.predict(fit, matrix)), asyncio.run(fit_and_predict())]
    for fit, prediction in results:
        np.testing.assert_allclose(fit.coefficients, theirs.coef_, atol=CLOSE)
        want = matrix @ fit.coefficients + fit.intercept
        np.testing.assert_allclose(prediction.score, want, atol=1e-12)


@pytest.mark.parametrize("call", ["fit", "predict"])
def test_a_malformed_matrix_is_refused_in_the_callers_terms(client, call):
    matrix = skewed()

    def refusal():
        with pytest.raises(lossd.InvalidRequest) as raised:
            if call == "fit":
                client.fit(matrix, np.arange(3000), **RIDGE)
            else:
                client.predict(lossd.Model(coefficients=np.ones(2000)), matrix)
        return raised.value

    matrix.indices[290_007] = 2000
    error = refusal()
    assert error.field == "sparse_features.columns[290007]"
    assert error.message.endswith("(row 145, column 2000)")
    matrix.indptr[100] = 5
    assert refusal().field == "sparse_features.row_starts[100]"


def test_what_cannot_be_sparse_is_refused_by_name(remote):
    matrix = sparse.csr_array(COUNTS)
    for features, target, options, words in [
        (matrix * 1j, TARGET, {}, "features holds complex128"),
        (sparse.coo_array((ROWS, 2**32)), TARGET, {}, "features has shape"),
        (COUNTS, sparse.coo_array(TARGET), {}, "target is sparse"),
        (None, TARGET, {"sparse_features": matrix}, "give the sparse matrix as features"),
    ]:
        with pytest.raises(lossd.InvalidRequest, match=words):
            remote.fit(features, target, **RIDGE, **options)


def test_the_engine_reads_a_csr_where_it_lies():
    matrix, client = skewed(), lossd.Client.local()
    target = np.sin(np.arange(3000))
    tracemalloc.start()
    try:
        client.predict(client.fit(matrix, target, **RIDGE), matrix)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < matrix.indices.nbytes


def test_a_wide_fit_prints_only_its_largest_coefficients(client):
    matrix = sparse.eye_array(100, 50_000, k=40_000)
    fit = client.fit(matrix, np.arange(100), no_intercept=True, **RIDGE)
    lines = str(fit).splitlines()
    assert [line.split()[0] for line in lines if line.startswith("x")] == [
        f"x{40_099 - place}" for place in range(20)
    ]
    assert len(lines) < 30 and len(repr(fit)) < 2000
    assert fit.to_frame().estimate.idxmax() == "x40099" and len(fit.to_frame()) == 50_001


def test_the_package_does_not_import_scipy():
    program = "import sys, lossd; lossd.fit([1, 2, 3, 4], [1, 2, 3, 5], 'quantile');"
    subprocess.check_call([sys.executable, "-c", program + "assert 'scipy' not in sys.modules"])
