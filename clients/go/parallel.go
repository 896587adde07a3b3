package lossd

import (
	"context"
	"sync"
)

// inFlight calls keep the network and several of the server's threads or replicas busy.
const inFlight = 4

// inOrder does count pieces of work, a few at a time. It stops at the first, in order, that fails.
func inOrder[T any](ctx context.Context, count int, work func(context.Context, int) (T, error)) ([]T, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	values, outcomes := make([]T, count), make([]chan error, 0, count)
	for next := range count {
		for place := len(outcomes); place < min(count, next+inFlight); place++ {
			outcome := make(chan error, 1)
			outcomes = append(outcomes, outcome)
			running.Go(func() {
				value, err := work(ctx, place)
				values[place] = value
				outcome <- err
			})
		}
		if err := <-outcomes[next]; err != nil {
			return nil, err
		}
	}
	return values, nil
}
