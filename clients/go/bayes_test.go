package lossd_test

import (
	"slices"
	"testing"

	"lossd"
	pb "lossd/gen/lossd/v1"
)

func TestAPosteriorHasItsDrawsAndGivesCredibleIntervals(t *testing.T) {
	_, client := start(t)
	fit := must(client.Fit(t.Context(), lossd.FitRequest{
		Target:      []float64{1, 0, 0, 1, 0, 0, 0, 0},
		Estimator:   &pb.BayesEstimator{Family: pb.Family_FAMILY_PROBIT, Draws: new(uint32(250))},
		Diagnostics: true,
	}))
	if !slices.Equal(fit.Draws.Shape, []int{4, 250, 1}) || fit.Sampling.GetChains() != 4 {
		t.Errorf("got draws of shape %v, and %v", fit.Draws.Shape, fit.Sampling)
	}
	got := must(client.Predict(t.Context(), lossd.PredictRequest{Model: fit.Model})).Confidence
	if got.Lower[0] > 0.25 || got.Upper[0] < 0.25 {
		t.Errorf("got the interval %v for 2 successes in 8", got)
	}
}
