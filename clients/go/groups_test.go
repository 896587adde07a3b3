package lossd_test

import (
	"math"
	"slices"
	"testing"

	"lossd"
	pb "lossd/gen/lossd/v1"
)

func TestAGroupedFitGivesDifferencesOverManyRows(t *testing.T) {
	_, client := start(t)
	fit := must(client.Fit(t.Context(), lossd.FitRequest{
		Formula: "y ~ x * arm + (1 | site)",
		Table: lossd.Table{
			"y":    tabulate(60, func(i int) float64 { return float64(2*(i%10)+3*(i/10)) + math.Sin(float64(i)) }),
			"x":    tabulate(60, func(i int) float64 { return float64(i % 10) }),
			"arm":  tabulate(60, func(i int) string { return string("ab"[i%2]) }),
			"site": tabulate(60, func(i int) string { return string("pqrstu"[i/10]) }),
		},
	}))
	if first := fit.Components[0]; first.Term != "(1 | site)" || first.GetLevels() != 6 {
		t.Errorf("got the components %v", fit.Components)
	}

	x, site := tabulate(size, func(i int) float64 { return float64(i) / size }), slices.Repeat([]string{"p"}, size)
	want := tabulate(size, func(i int) float64 { return fit.Coefficients[0] * x[i] })
	unseen := []uint32{5, 6, size - 1}
	for _, row := range unseen {
		site[row], want[row] = "new", want[row]-fit.Model.Groups[0].Effects[0]
	}
	request := lossd.PredictRequest{
		Model:    fit.Model,
		Table:    lossd.Table{"x": x, "arm": slices.Repeat([]string{"a"}, size), "site": site},
		Baseline: lossd.Table{"x": []float64{0}, "arm": []string{"a"}, "site": []string{"p"}},
	}
	got := must(client.Predict(t.Context(), request))
	near(t, got.Score, want, 1e-12)
	isWhole := func(own *pb.Warning) bool { return own.Reason == "UNSEEN_LEVELS" && slices.Equal(own.Rows, unseen) }
	if len(got.ScoreConfidence.Lower) != size || len(got.Warnings) != 1 || !isWhole(got.Warnings[0]) {
		t.Errorf("got %d intervals and the warnings %v", len(got.ScoreConfidence.Lower), got.Warnings)
	}
	request.Baseline = request.Table
	near(t, must(client.Predict(t.Context(), request)).Score, make([]float64, size), 0)

	// These are more than a run of rows, and less than a message.
	const count = 110_000
	pairs := must(client.Predict(t.Context(), lossd.PredictRequest{Model: fit.Model, Compare: "arm", Table: lossd.Table{"x": x[:count]}}))
	near(t, []float64{pairs.Comparisons[0].Estimate}, []float64{fit.Coefficients[1] + fit.Coefficients[2]*x[count-1]/2}, 1e-9)
}
