package lossd_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"lossd"
	pb "lossd/gen/lossd/v1"
)

func near(t *testing.T, got, want []float64, tolerance float64) {
	t.Helper()
	agree := func(a, b float64) bool { return math.Abs(a-b) <= tolerance || math.IsNaN(a) && math.IsNaN(b) }
	if !slices.EqualFunc(got, want, agree) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func refused(t *testing.T, err error, reason, field string) {
	t.Helper()
	var failure *lossd.Error
	if !errors.As(err, &failure) || failure.Reason != reason || failure.Field != field {
		t.Errorf("got %#v, want %s on %q", err, reason, field)
	}
}

// large is several messages long, around 1 + 2x and 10 more at the site "a", which comes late.
func large() lossd.FitRequest {
	const rows = 200_000
	x, y, site := make([]float64, rows), make([]float64, rows), slices.Repeat([]string{"b"}, rows)
	for row := range x {
		x[row] = float64(row % 100)
		if y[row] = 1 + 2*x[row] + math.Sin(float64(row)); row >= 150_000 {
			site[row], y[row] = "a", y[row]+10
		}
	}
	y[123_456] = 1e6
	return lossd.FitRequest{Formula: "y ~ x + site", Table: lossd.Table{"x": x, "y": y, "site": site}}
}

func TestSpikesAreFoundInFiveThousandSeries(t *testing.T) {
	_, client := start(t)
	seconds, series := make([]time.Time, 60), make([]lossd.FitRequest, 5000)
	for row := range seconds {
		seconds[row] = time.Unix(1_700_000_000+int64(row), 0)
	}
	for id := range series {
		y := make([]float64, len(seconds))
		for row := range y {
			y[row] = float64(row) + math.Sin(float64(id+row))
		}
		y[id%60] += 30
		series[id].Table = lossd.Table{"y": y}
	}
	common := lossd.FitRequest{Formula: "y ~ t", Table: lossd.Table{"t": seconds}}
	fits := must(client.FitBatch(t.Context(), common, series))
	models := make([]lossd.PredictRequest, len(series))
	for id, fit := range fits {
		if fit.Err != nil || !slices.Equal(fit.Value.Outliers, []int{id % 60}) {
			t.Fatalf("series %d: %+v", id, fit)
		}
		models[id].Model = fit.Value.Model
	}
	next := lossd.PredictRequest{Table: lossd.Table{"t": []time.Time{seconds[59].Add(time.Second)}}}
	for _, prediction := range must(client.PredictBatch(t.Context(), next, models)) {
		near(t, prediction.Value.Response, []float64{60}, 0.5)
	}
}

func TestAFitLargerThanAMessageIsSavedAndPredictsItsOwnRows(t *testing.T) {
	_, client := start(t)
	request, path := large(), filepath.Join(t.TempDir(), "model.json")
	request.Diagnostics = true
	fit := must(client.Fit(t.Context(), request))
	near(t, append(fit.Coefficients, fit.Intercept, float64(fit.Outliers[0])), []float64{2, -10, 11, 123_456}, 0.01)
	if err := lossd.SaveModel(path, fit.Model); err != nil {
		t.Fatal(err)
	}
	query := lossd.PredictRequest{Model: must(lossd.LoadModel(path)), Table: request.Table}
	near(t, must(client.Predict(t.Context(), query)).Response, fit.Fitted, 1e-9)

	request.Table["x"].([]float64)[190_000] = math.NaN()
	_, err := client.Predict(t.Context(), query)
	refused(t, err, "INVALID_VALUE", "table[190000].x")
	request.Weight = []float64{1}
	_, err = client.Fit(t.Context(), request)
	refused(t, err, "SHAPE_MISMATCH", "weight")
}

func TestAnItemOfABatchFailsOrIsStreamedAlone(t *testing.T) {
	_, client := start(t)
	common := lossd.FitRequest{Estimator: &pb.QuantileEstimator{Tau: new(0.3)}, SkipMissing: true, Diagnostics: true}
	items := []lossd.FitRequest{{Target: []float64{5, math.NaN(), 1, 2, 3, 4}}, {}, large(), {Target: "words"}}
	fits := must(client.FitBatch(t.Context(), common, items))
	near(t, fits[0].Value.Residuals, []float64{3, math.NaN(), -1, 0, 1, 2}, 1e-9)
	refused(t, fits[1].Err, "MISSING_FIELD", "target")
	near(t, []float64{fits[2].Value.Intercept}, []float64{11 + math.Sin(-0.2*math.Pi)}, 0.01)
	refused(t, fits[3].Err, "INVALID_VALUE", "target")
}

func TestALossKeepsTheCallersPrecision(t *testing.T) {
	_, client := start(t)
	huber := lossd.Loss(&pb.Huber{Delta: new(1.0)})
	results := must(client.EvaluateBatch(t.Context(), []lossd.EvaluateRequest{
		{Loss: huber, Prediction: []float64{1e9 + 0.5, 3}, Target: []int{1e9, 0}, Gradient: true},
		{Loss: huber, Prediction: [][]float32{{0.5, 3}}, Target: [][]float32{{0, 0}}, Gradient: true},
	}))
	near(t, append(results[0].Value.Gradient.Float64, results[0].Value.Loss), []float64{0.25, 0.5, 1.3125}, 0)
	if got := results[1].Value.Gradient; !slices.Equal(got.Float32, []float32{0.25, 0.5}) || !slices.Equal(got.Shape, []int{1, 2}) {
		t.Errorf("got %v", got)
	}
	_, err := client.Evaluate(t.Context(), lossd.EvaluateRequest{Loss: lossd.Loss(&pb.Hinge{}), Prediction: []int{0, 0}, Target: []int{1, 2}})
	refused(t, err, "INVALID_VALUE", "target[1]")
}

func TestOverloadedUploadsAllSucceed(t *testing.T) {
	own, client := start(t, "--memory-budget-mib=100")
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() { near(t, must(client.Fit(t.Context(), large())).Coefficients, []float64{2, -10}, 0.01) })
	}
	if callers.Wait(); !own.hasShed() {
		t.Error("the server was never overloaded")
	}
}

func TestACallOutlastsARestart(t *testing.T) {
	own, client := start(t)
	must(client.Fit(t.Context(), lossd.FitRequest{Target: []int{1, 2, 3}}))
	own.kill()
	var caller sync.WaitGroup
	caller.Go(func() { near(t, must(client.Fit(t.Context(), large())).Coefficients, []float64{2, -10}, 0.01) })
	time.Sleep(time.Second)
	serve(t, own.address)
	caller.Wait()
}

func TestANewClientMayWaitForARestart(t *testing.T) {
	own, _ := start(t)
	own.kill()
	request := lossd.FitRequest{Target: []int{1, 2, 3}}
	patient := connect(t, lossd.Config{Address: own.address, WaitForServer: true})
	var caller sync.WaitGroup
	caller.Go(func() { near(t, []float64{must(patient.Fit(t.Context(), request)).Intercept}, []float64{2}, 1e-9) })
	// Two plain calls in turn outlast the attempts of one.
	for range 2 {
		if _, err := connect(t, lossd.Config{Address: own.address}).Fit(t.Context(), request); err == nil {
			t.Error("a server that is away answered")
		}
	}
	serve(t, own.address)
	caller.Wait()
}

func TestADeadlineEndsACall(t *testing.T) {
	_, client := start(t)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	long := lossd.Tensor{Shape: []int{1, 100_000}, Float32: make([]float32, 100_000)}
	_, err := client.Evaluate(ctx, lossd.EvaluateRequest{Loss: lossd.Loss(&pb.SoftDtw{}), Prediction: long, Target: long})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestATokenTravelsOverTLSOrWithinTheMachine(t *testing.T) {
	folder := t.TempDir()
	must(exec.Command("../certify.sh", folder).Output())
	certificate, authorities := filepath.Join(folder, "cert.pem"), x509.NewCertPool()
	authorities.AppendCertsFromPEM(must(os.ReadFile(certificate)))
	own := serve(t, "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", folder+"/key.pem", "--token-file", folder+"/token")
	config := lossd.Config{Address: own.address, Token: "sesame", TLS: &tls.Config{RootCAs: authorities}}
	near(t, must(connect(t, config).Fit(t.Context(), large())).Coefficients, []float64{2, -10}, 0.01)
	config.Token = "wrong"
	_, err := connect(t, config).Fit(t.Context(), large())
	refused(t, err, "UNAUTHENTICATED", "")
	// This is refused before anything is dialled.
	_, err = lossd.NewClient(lossd.Config{Address: "lossd.invalid:50051", Token: "sesame"})
	refused(t, err, "INVALID_VALUE", "Token")
}

func TestHourlySeriesAreSmoothedAndForecast(t *testing.T) {
	_, client := start(t)
	truth := func(hour int) float64 { return 50 + 10*math.Sin(2*math.Pi*float64(hour)/24) }
	hours, values := make([]time.Time, 240), make([]float64, 240)
	for hour := range hours {
		hours[hour], values[hour] = time.Unix(1_700_000_000+3600*int64(hour), 0), truth(hour)+0.3*math.Sin(float64(hour*hour))
	}
	values[30], values[100] = math.NaN(), 90
	common := lossd.SmoothRequest{Time: hours, Periods: []time.Duration{24 * time.Hour}, Horizon: 2}
	results, err := client.SmoothBatch(t.Context(), common, []lossd.SmoothRequest{{Series: values}, {Series: values[:9]}})
	if err != nil || results[0].Err != nil || !slices.Equal(results[0].Value.Outliers, []int{100}) {
		t.Fatal(results, err)
	}
	near(t, append(results[0].Value.Forecast, results[0].Value.Fitted[30]), []float64{truth(240), truth(241), truth(30)}, 0.3)
	refused(t, results[1].Err, "SHAPE_MISMATCH", "time")

	alone, err := client.Smooth(t.Context(), lossd.SmoothRequest{Series: values, Periods: []int{24}})
	if err != nil {
		t.Fatal(err)
	}
	near(t, alone.Fitted, results[0].Value.Fitted, 1e-6)
	_, err = client.Smooth(t.Context(), lossd.SmoothRequest{Series: values, Time: hours, Periods: []int{24}})
	refused(t, err, "INVALID_VALUE", "Periods")
}

// weeks is three weeks of hours, with a daily cycle.
func weeks() (hours []time.Time, values []float64) {
	for hour := range 504 {
		hours = append(hours, time.UnixMilli(1_700_000_000_123+3_600_000*int64(hour)))
		values = append(values, 50+10*math.Sin(2*math.Pi*float64(hour)/24)+0.3*math.Sin(float64(hour*hour)))
	}
	return hours, values
}

func TestSeriesAreWatchedFromStoredStates(t *testing.T) {
	_, client := start(t)
	hours, values := weeks()
	day, last := []time.Duration{24 * time.Hour}, len(hours)-1
	past := must(client.Watch(t.Context(), lossd.WatchRequest{Series: values[:last], Time: hours[:last], Periods: day}))
	fromBytes, fromJSON := &pb.WatchState{}, &pb.WatchState{}
	err := errors.Join(proto.Unmarshal(must(proto.Marshal(past.State)), fromBytes), protojson.Unmarshal(must(protojson.Marshal(past.State)), fromJSON))
	if err != nil {
		t.Fatal(err)
	}
	results := must(client.WatchBatch(t.Context(), lossd.WatchRequest{Time: hours[last:], Periods: day}, []lossd.WatchRequest{
		{Series: values[last:], State: fromBytes},
		{Series: []float64{0}, State: fromJSON},
		{Series: []float64{0}, State: fromJSON, Direction: pb.Direction_DIRECTION_UP},
		{Series: []float64{0}, State: &pb.WatchState{Version: past.State.Version}},
	}))
	calm, outage, ignored := results[0].Value, results[1].Value, results[2].Value
	if len(calm.Alarms)+len(ignored.Alarms) > 0 || !slices.Equal(outage.Alarms, []int{0}) || outage.Interval.Lower[0] <= 0 {
		t.Fatal(calm, outage, ignored)
	}
	near(t, calm.Expected, values[last:], 1.5)
	if event := outage.Events[0]; !lossd.Time(event.Start).Equal(hours[last]) || event.Direction != pb.Direction_DIRECTION_DOWN || !event.Open {
		t.Errorf("got %v", event)
	}
	if period := lossd.Duration(calm.Seasons[0].Period); period != day[0] {
		t.Errorf("the period is %v", period)
	}
	refused(t, results[3].Err, "INVALID_VALUE", "state")
	_, err = client.Watch(t.Context(), lossd.WatchRequest{Series: values, Time: hours, Periods: []int{24}})
	refused(t, err, "INVALID_VALUE", "Periods")
}

func TestAPeriodIsFoundUnlessNoneIsWanted(t *testing.T) {
	_, client := start(t)
	hours, values := weeks()
	found := must(client.Smooth(t.Context(), lossd.SmoothRequest{Series: values, Time: hours, Horizon: 1}))
	if len(found.Seasons) != 1 || lossd.Duration(found.Seasons[0].Period) != 24*time.Hour || len(found.Transient) != len(values) || found.Power == nil {
		t.Errorf("got the seasons %v, %d transients and the power %v", found.Seasons, len(found.Transient), found.Power)
	}
	if next := lossd.Time(found.ForecastTime.Float64[0]); next.Sub(hours[len(hours)-1]).Round(time.Millisecond) != time.Hour {
		t.Errorf("the forecast is for %v", next)
	}
	if none := must(client.Smooth(t.Context(), lossd.SmoothRequest{Series: values, NoSeasons: true})); len(none.Seasons) > 0 {
		t.Errorf("got %v", none.Seasons)
	}
}
