// Command example evaluates a loss, fits a line and shows a refusal. Usage: example [ADDRESS]
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	lossdv1 "lossd/gen/lossd/v1"
)

func main() {
	address := "127.0.0.1:50051"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	if err := run(address); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	connection, err := grpc.NewClient(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// Replies are limited to 4 MiB by default, and the gradient below is 8 MB.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return err
	}
	defer connection.Close()
	losses, fits := lossdv1.NewLossServiceClient(connection), lossdv1.NewFitServiceClient(connection)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	huber := &lossdv1.Loss{Kind: &lossdv1.Loss_Huber{Huber: &lossdv1.Huber{Delta: proto.Float64(1)}}}
	reply, err := losses.Evaluate(ctx, &lossdv1.EvaluateRequest{
		Loss:       huber,
		Prediction: tensor(slices.Repeat([]float32{0.5, 3}, 1_000_000)),
		Target:     tensor(make([]float32, 2_000_000)),
		Reduction:  lossdv1.Reduction_REDUCTION_SUM,
		Gradient:   true,
	})
	if err != nil {
		return err
	}
	gradient := floats(reply.Gradient)
	fmt.Printf("loss %.1f, gradient %.1f %.1f ... (%d)\n", reply.Loss, gradient[0], gradient[1], len(gradient))

	fit, err := fits.Fit(ctx, &lossdv1.FitRequest{
		Features: tensor([]float32{0, 1, 2, 3, 4, 5, 6}),
		Target:   tensor([]float32{1, 3, 5, 70, 9, 11, 13}),
	})
	if err != nil {
		return err
	}
	fmt.Printf("intercept %.3f, slope %.3f, outliers %v\n", fit.Model.Intercept, fit.Model.Coefficients[0], fit.Outliers)

	_, err = losses.Evaluate(ctx, &lossdv1.EvaluateRequest{
		Loss:       huber,
		Prediction: tensor([]float32{1, 2}),
		Target:     tensor([]float32{1, float32(math.NaN())}),
	})
	for _, detail := range status.Convert(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok {
			fmt.Printf("refused %s: %s\n", bad.FieldViolations[0].Field, bad.FieldViolations[0].Description)
			return nil
		}
	}
	return fmt.Errorf("wanted a field error, got %v", err)
}

// tensor holds values as little-endian bytes, which is several times faster than a list.
func tensor(values []float32) *lossdv1.Tensor {
	data := make([]byte, 0, 4*len(values))
	for _, value := range values {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(value))
	}
	return &lossdv1.Tensor{Dtype: lossdv1.Dtype_DTYPE_FLOAT32, Data: data}
}

func floats(tensor *lossdv1.Tensor) []float32 {
	values := make([]float32, len(tensor.Data)/4)
	for i := range values {
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(tensor.Data[4*i:]))
	}
	return values
}
