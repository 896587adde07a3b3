package lossd

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// A server that has never answered is probably not there. One that has is probably being replaced,
	// and its attempts outlast a cluster's DNS cache. An overloaded one is tried until the deadline.
	connectionAttempts   = 5
	reconnectionAttempts = 30
	unreachableDelay     = 100 * time.Millisecond
	// Each wait is this much longer than the last, up to so many times the first.
	growth     = 1.5
	mostGrowth = 20
)

// bounded gives a call its default deadline.
func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, has := ctx.Deadline(); has {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.timeout)
}

func (c *Client) intercept(ctx context.Context, method string, request, reply any,
	connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return c.retrying(ctx, func(ctx context.Context) error {
		return invoke(ctx, method, request, reply, connection, options...)
	})
}

// retrying calls attempt until it works or may not be tried again. No call has side effects.
func (c *Client) retrying(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	deadline, _ := ctx.Deadline()
	for unreachable, stretch := 0, 1.0; ; stretch = min(stretch*growth, mostGrowth) {
		err := attempt(ctx)
		if err == nil {
			c.hasAnswered.Store(true)
			return nil
		}
		failure := errorOf(status.Convert(err))
		delay := failure.RetryAfter
		if failure.Code == codes.Unavailable {
			unreachable++
			if c.waits || unreachable < connectionAttempts || c.hasAnswered.Load() && unreachable < reconnectionAttempts {
				delay = unreachableDelay
			}
		}
		// Never sooner than asked, and spread out so that refused callers do not return together.
		delay = time.Duration(float64(delay) * stretch * (1 + rand.Float64()/2))
		if c.noRetries || delay == 0 || delay >= time.Until(deadline) {
			return failure
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return errorOf(status.FromContextError(ctx.Err()))
		}
	}
}
