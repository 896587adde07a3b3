// Flags the anomalies in many series that follow a daily cycle.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"time"

	"lossd"
)

func main() {
	flag.Parse()
	client, err := lossd.NewClient(lossd.Config{Address: flag.Arg(0)})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	hours, series := readings()
	common := lossd.FitRequest{Formula: "y ~ t + fourier(t, 1, 2)", Table: lossd.Table{"t": hours}}
	fits, err := client.FitBatch(context.Background(), common, series)
	if err != nil {
		log.Fatal(err)
	}
	for id, fit := range fits {
		if fit.Err != nil {
			log.Fatal(fit.Err)
		}
		for _, row := range fit.Value.Outliers {
			fmt.Printf("series %d: anomaly at %s\n", id, hours[row].Format("2006-01-02T15:04"))
		}
	}
}

// readings makes up a week of 100 hourly series, of which the eighth has a spike.
func readings() (hours []time.Time, series []lossd.FitRequest) {
	for hour := range 168 {
		hours = append(hours, time.Date(2024, 1, 1, hour, 0, 0, 0, time.UTC))
	}
	for id := range 100 {
		y := make([]float64, len(hours))
		for hour := range y {
			y[hour] = 5*math.Sin(float64(hour)*math.Pi/12) + math.Sin(float64(hour*hour+id))
		}
		if id == 7 {
			y[60] += 20
		}
		series = append(series, lossd.FitRequest{Table: lossd.Table{"y": y}})
	}
	return hours, series
}
