package lossd_test

import (
	"math"
	"slices"
	"testing"

	"lossd"
	pb "lossd/gen/lossd/v1"
)

const sparseRows, filledRows, sparseWidth = 200_000, 100_000, 10_000

// indicators is several messages long. Row i has a 1 in column i % sparseWidth, as two halves, and
// the rows after filledRows are empty.
func indicators() *lossd.SparseMatrix {
	return &lossd.SparseMatrix{
		Shape:     []uint32{sparseRows, sparseWidth},
		RowStarts: tabulate(sparseRows+1, func(row int) int { return 2 * min(row, filledRows) }),
		Columns:   tabulate(2*filledRows, func(entry int) int32 { return int32(entry / 2 % sparseWidth) }),
		Values:    slices.Repeat([]float32{0.5}, 2*filledRows),
	}
}

func TestASparseRidgeLargerThanAMessageHalvesItsTargets(t *testing.T) {
	_, client := start(t)
	target := tabulate(sparseRows, func(row int) float64 { return float64(row % sparseWidth % 7 * (1 - row/filledRows)) })
	// The penalty equals each column's curvature, 2 * 10 / sparseRows.
	ridge := lossd.PenalizedEstimator{Loss: lossd.Loss(&pb.SquaredError{}), L2: 1e-4, Tolerance: new(1e-12)}
	fit := must(client.Fit(t.Context(), lossd.FitRequest{SparseFeatures: indicators(), Target: target, NoIntercept: true, Estimator: ridge}))
	prediction := must(client.Predict(t.Context(), lossd.PredictRequest{Model: fit.Model, SparseFeatures: indicators()}))
	// The objective is 3.25, so the gap leaves an error of sqrt(3.25e-12 / 1e-4).
	near(t, prediction.Score, tabulate(sparseRows, func(row int) float64 { return target[row] / 2 }), 2e-4)
	if *fit.DualityGap > 1e-12 {
		t.Errorf("got a gap of %v", *fit.DualityGap)
	}
}

func TestASplitSparseMatrixIsRefusedInTheCallersTerms(t *testing.T) {
	_, client := start(t)
	request := lossd.PredictRequest{Model: &pb.Model{Coefficients: make([]float64, sparseWidth)}, SparseFeatures: indicators()}
	request.SparseFeatures.Columns.([]int32)[190_000] = sparseWidth
	_, err := client.Predict(t.Context(), request)
	refused(t, err, "INVALID_VALUE", "sparse_features.columns[190000]")
	request.SparseFeatures.RowStarts.([]int)[90_000] = 5
	_, err = client.Predict(t.Context(), request)
	refused(t, err, "INVALID_VALUE", "sparse_features.row_starts[90000]")
	request.SparseFeatures.Values = nil
	_, err = client.Predict(t.Context(), request)
	refused(t, err, "SHAPE_MISMATCH", "sparse_features.values")
}

func TestEachRowsOwnFeatureGivesItsClass(t *testing.T) {
	_, client := start(t)
	matrix := &lossd.SparseMatrix{Shape: []uint32{4, 3}, RowStarts: []int{0, 1, 2, 3, 4}, Columns: []int{0, 0, 1, 2}, Values: []int{1, 1, 1, 1}}
	fit := must(client.Fit(t.Context(), lossd.FitRequest{
		SparseFeatures: matrix, Target: []float64{2, math.NaN(), 0, 1}, SkipMissing: true, Diagnostics: true,
		Estimator: lossd.PenalizedEstimator{Loss: lossd.Loss(&pb.CrossEntropy{}), L2: 0.1},
	}))
	prediction := must(client.Predict(t.Context(), lossd.PredictRequest{Model: fit.Model, SparseFeatures: matrix}))
	if classes := must(prediction.PredictedClasses(fit.Model)); len(fit.Classes) != 3 || !slices.Equal(classes, []int{2, 2, 0, 1}) {
		t.Errorf("got the classes %v of %d", classes, len(fit.Classes))
	}
	near(t, fit.Fitted, slices.Concat(prediction.Response[:3], slices.Repeat([]float64{math.NaN()}, 3), prediction.Response[6:]), 1e-12)
	_, err := prediction.PredictedClasses(&pb.Model{})
	refused(t, err, "SHAPE_MISMATCH", "model")
}
