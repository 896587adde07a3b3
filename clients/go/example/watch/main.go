// Polls a Prometheus query, watches each of its series, and prints their events. What it has learnt
// is kept in a file, so a restart goes on where the last run stopped.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"lossd"
	pb "lossd/gen/lossd/v1"
)

// Prometheus refuses a query for more than 11,000 points of a series.
const mostPoints = 10_000

var (
	source  = flag.String("prometheus", "http://127.0.0.1:9090", "Prometheus's URL")
	address = flag.String("lossd", "", "lossd's address, by default LOSSD_SERVER")
	query   = flag.String("query", "up", "the series to watch, in PromQL")
	step    = flag.Duration("step", 5*time.Minute, "the time between points, and between polls")
	history = flag.Duration("history", 28*24*time.Hour, "how far back the first run starts")
	path    = flag.String("states", "states.json", "the file that keeps the states")
	once    = flag.Bool("once", false, "stop after one poll")

	periods = []time.Duration{24 * time.Hour, 7 * 24 * time.Hour}
)

type watcher struct {
	metrics prometheus.API
	client  *lossd.Client
	store   *store
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *step < time.Millisecond {
		return fmt.Errorf("-step is %v; it must be at least 1ms", *step)
	}
	connection, err := api.NewClient(api.Config{Address: *source})
	if err != nil {
		return err
	}
	client, err := lossd.NewClient(lossd.Config{Address: *address})
	if err != nil {
		return err
	}
	defer client.Close()
	kept, err := openStore(*path, *query, time.Now().Add(-*history).Truncate(*step))
	if err != nil {
		return err
	}

	w := watcher{prometheus.NewAPI(connection), client, kept}
	for ticks := time.Tick(*step); ; {
		// What a failed poll has missed, the next one asks for.
		if err := w.catchUp(ctx); *once {
			return err
		} else if err != nil && ctx.Err() == nil {
			log.Print(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// catchUp judges all points that have not been judged yet.
func (w watcher) catchUp(ctx context.Context) error {
	for now := time.Now(); !w.store.Next.After(now); {
		steps := min(now.Sub(w.store.Next) / *step, mostPoints-1)
		span := prometheus.Range{Start: w.store.Next, End: w.store.Next.Add(steps * *step), Step: *step}
		matrix, err := w.fetch(ctx, span)
		if err != nil {
			return err
		}
		states, err := w.judge(ctx, matrix, span.Start)
		if err != nil {
			return err
		}
		// The events are printed by now, so a crash can repeat one but not lose it.
		if err := w.store.advance(states, span.End.Add(*step)); err != nil {
			return err
		}
	}
	return nil
}

func (w watcher) fetch(ctx context.Context, span prometheus.Range) (model.Matrix, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	result, warnings, _, err := w.metrics.QueryRange(ctx, *query, span)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		log.Printf("Prometheus warns: %q", warning)
	}
	matrix, is := result.(model.Matrix)
	if !is {
		return nil, fmt.Errorf("the query gave a %v, and not series", result.Type())
	}
	return matrix, nil
}

// judge prints the events of the points from start on, and returns the next state of each series.
func (w watcher) judge(ctx context.Context, matrix model.Matrix, start time.Time) (map[string]*pb.WatchState, error) {
	requests := make([]lossd.WatchRequest, len(matrix))
	for place, series := range matrix {
		if len(series.Histograms) > 0 {
			return nil, fmt.Errorf("%v holds native histograms; query a quantile of them", series.Metric)
		}
		times, values := points(series)
		requests[place] = lossd.WatchRequest{Series: values, Time: times, State: w.store.States[series.Metric.String()]}
	}
	results, err := w.client.WatchBatch(ctx, lossd.WatchRequest{Periods: periods}, requests)
	if err != nil {
		return nil, err
	}
	states := map[string]*pb.WatchState{}
	for place, result := range results {
		name := matrix[place].Metric.String()
		if result.Err != nil {
			log.Printf("%s: %v", name, result.Err)
			continue
		}
		states[name] = result.Value.State
		for _, event := range result.Value.Events {
			report(name, event, start)
		}
	}
	return states, nil
}

// points takes an infinity, which a division by zero gives, for a gap.
func points(series *model.SampleStream) (times []time.Time, values []float64) {
	for _, sample := range series.Values {
		value := float64(sample.Value)
		if math.IsInf(value, 0) {
			value = math.NaN()
		}
		times, values = append(times, sample.Timestamp.Time()), append(values, value)
	}
	return times, values
}

// report prints an event when it begins and when it is over. In between, every reply has it again.
func report(name string, event *pb.Event, since time.Time) {
	start, end := lossd.Time(event.Start), lossd.Time(event.End)
	if !start.Before(since) {
		side := "up"
		if event.Direction == pb.Direction_DIRECTION_DOWN {
			side = "down"
		}
		fmt.Printf("%s %s went %s by %.3g\n", start.Format(time.RFC3339), name, side, event.Size)
	}
	if !event.Open {
		fmt.Printf("%s %s had its last alarm\n", end.Format(time.RFC3339), name)
	}
}
