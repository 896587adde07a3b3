package lossd_test

import (
	"context"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"lossd"
	pb "lossd/gen/lossd/v1"
)

// holdsTensor reports whether a caller who has a value of this type may have to handle a tensor's message.
func holdsTensor(kind reflect.Type, seen map[reflect.Type]bool) bool {
	if kind == reflect.TypeFor[pb.Tensor]() || seen[kind] {
		return !seen[kind]
	}
	seen[kind] = true
	switch kind.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return holdsTensor(kind.Elem(), seen)
	case reflect.Struct:
		for field := range kind.Fields() {
			isWholeMessage := slices.Contains([]string{"Reply", "Response", "Options"}, field.Name)
			if field.IsExported() && !isWholeMessage && holdsTensor(field.Type, seen) {
				return true
			}
		}
	}
	return false
}

func TestEveryUnaryMethodHasNativeArraysAndReachesTheServer(t *testing.T) {
	_, client := start(t)
	var names []string
	protoregistry.GlobalFiles.RangeFilesByPackage("lossd.v1", func(file protoreflect.FileDescriptor) bool {
		for service := range file.Services().Len() {
			methods := file.Services().Get(service).Methods()
			for place := range methods.Len() {
				if rpc := methods.Get(place); !rpc.IsStreamingClient() && !rpc.IsStreamingServer() {
					names = append(names, string(rpc.Name()))
				}
			}
		}
		return true
	})
	if !slices.Contains(names, "Center") {
		t.Fatal(names)
	}
	for _, name := range names {
		method := reflect.ValueOf(client).MethodByName(name)
		arguments := []reflect.Value{reflect.ValueOf(t.Context())}
		for _, kind := range slices.Collect(method.Type().Ins())[1:] {
			if arguments = append(arguments, reflect.Zero(kind)); kind.Kind() == reflect.Slice {
				arguments[len(arguments)-1] = reflect.MakeSlice(kind, 1, 1)
			}
		}
		for _, kind := range append(slices.Collect(method.Type().Ins()), method.Type().Out(0)) {
			if holdsTensor(kind, map[reflect.Type]bool{}) {
				t.Errorf("%s: %v holds a tensor's message", name, kind)
			}
		}
		results := method.Call(arguments)
		err, _ := results[1].Interface().(error)
		if err == nil && results[0].Kind() == reflect.Slice {
			err, _ = results[0].Index(0).FieldByName("Err").Interface().(error)
		}
		// The request is empty, so the server says what it lacks.
		if failure, is := errors.AsType[*lossd.Error](err); (!is || failure.Field == "") && (err != nil || name != "ListLosses") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestMethodsGiveWhatCanBeWorkedOutByHand(t *testing.T) {
	_, client := start(t)
	ctx, square := t.Context(), lossd.Loss(&pb.Huber{Delta: new(100.0)})
	// Within delta the loss is r^2 / 2.
	boost := must(client.Boost(ctx, lossd.BoostRequest{Loss: square, Prediction: []float64{3, 5}, Target: []int{1, 1}}))
	near(t, boost.Gradient.Float64, []float64{2, 4}, 1e-12)
	proximal := must(client.Proximal(ctx, lossd.ProximalRequest{Loss: square, Point: []float64{4}, Target: []int{2}, Step: new(1.0)}))
	near(t, proximal.Point.Float64, []float64{3}, 1e-9)
	objective := must(client.LinearObjective(ctx, lossd.LinearObjectiveRequest{
		Loss: square, Features: [][]int{{1}, {2}}, Target: []int{1, 1}, Model: &pb.Model{Coefficients: []float64{1}},
	}))
	near(t, objective.Hessian.Rows()[1], []float64{3, 5}, 1e-12)
	average := must(client.Barycenter(ctx, lossd.BarycenterRequest{Series: []lossd.Array{[]float64{1}, []float32{3}}, Gamma: new(1.0)}))
	near(t, average.Barycenter.Float64, []float64{2}, 1e-6)
	// A prior and a sensor of equal variance meet half way, and the input then pushes the state on.
	track := must(client.Filter(ctx, lossd.FilterRequest{
		Series: []float64{4, math.NaN()}, Inputs: lossd.Table{"push": []float64{0, 3}},
		States: []string{"x"}, Transition: []string{"x + push"}, Observation: []string{"x"},
		ProcessCovariance: []string{"1"}, ObservationCovariance: []string{"1"},
		InitialMean: []float64{0}, InitialCovariance: []float64{1},
	}))
	near(t, track.States.Float64, []float64{2, 5}, 1e-12)
	cloud := must(client.Center(ctx, lossd.CenterRequest{Data: [][]float64{{1, 3}, {3, 3}, {2, 2}, {2, 400}}, GeometricMedian: true}))
	near(t, cloud.Distances.Float64, []float64{1, 1, 1, 397}, 1e-6)
	if cloud.OutlierThreshold != nil || cloud.Covariance.Shape != nil {
		t.Errorf("got %+v", cloud)
	}
	// Under so large a penalty, only the median is left.
	matrix := must(client.Complete(ctx, lossd.CompleteRequest{
		Shape: []uint32{2, 2}, Rows: []int{0, 0, 1}, Columns: []int{0, 1, 0}, Values: []float64{1, 2, 7},
		QueryRows: []int{1}, QueryColumns: []int{1}, Penalty: new(1e6), Delta: new(1.0),
	}))
	near(t, matrix.Predictions.Float64, []float64{2}, 1e-9)

	x := tabulate(40, func(row int) float64 { return float64(row) })
	validation := &lossd.CrossValidation{Penalties: []float64{1, 1e-9}, Fold: tabulate(40, func(row int) int { return row % 4 })}
	request := lossd.FitRequest{Features: lossd.Tensor{Shape: []int{40, 1}, Float64: x}, Target: x}
	request.Estimator = lossd.PenalizedEstimator{Loss: square, CrossValidation: validation}
	near(t, must(client.Fit(ctx, request)).Path.Coefficients.Rows()[1], []float64{1}, 1e-6)
	validation.Fold = "words"
	_, err := client.Fit(ctx, request)
	refused(t, err, "INVALID_VALUE", "penalized.cross_validation.fold")
}

func TestIdsKeepAllTheirBits(t *testing.T) {
	_, client := start(t)
	request := lossd.EvaluateRequest{Loss: lossd.Loss(&pb.Huber{}), Prediction: []int{0, 0}, Target: []int{0, 0}, Group: []uint64{1 << 53, 1<<53 + 1}}
	if groups := must(client.Evaluate(t.Context(), request)).Groups; len(groups) != 2 || groups[1].Id != 1<<53+1 {
		t.Errorf("got %v", groups)
	}
	request.Group = []uint64{0, 1 << 63}
	_, err := client.Evaluate(t.Context(), request)
	refused(t, err, "INVALID_VALUE", "group[1]")
}

func TestAnUnknownDtypeIsRefused(t *testing.T) {
	_, err := lossd.Decode(&pb.EvaluateResponse{Gradient: &pb.Tensor{Dtype: 99, Data: make([]byte, 8)}})
	if err == nil || !strings.Contains(err.Error(), "dtype 99") {
		t.Errorf("got %v", err)
	}
}

func TestAUnixSocketIsReachedUnderTheLongestTimeout(t *testing.T) {
	address := "unix:" + filepath.Join(t.TempDir(), "socket")
	serve(t, address)
	client := connect(t, lossd.Config{Address: address, Timeout: math.MaxInt64})
	near(t, must(client.Fit(context.Background(), large())).Coefficients, []float64{2, -10}, 0.01)
}

func TestTheManualsProgramPrintsWhatItSays(t *testing.T) {
	own, _ := start(t)
	manual, source := must(os.ReadFile("../../docs/clients.md")), filepath.Join(t.TempDir(), "main.go")
	block := func(language string) []byte {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(manual)[1]
	}
	if err := os.WriteFile(source, block("go"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("LOSSD_SERVER", own.address)
	if output, err := exec.Command("go", "run", source).CombinedOutput(); err != nil || string(output) != string(block("text")) {
		t.Errorf("got %s: %v", output, err)
	}
}
