// Package lossd calls a lossd server with Go's own slices: losses with exact derivatives, robust fits and smoothing.
//
// Calls are tried again while the server is overloaded or away. Large evaluations, fits, predictions
// and batches are cut to fit its limit on messages. Every failure is an [*Error].
//
// In a batch, the fields and columns of common stand wherever an item lacks them, and an item that
// is refused fails alone.
package lossd

import (
	"cmp"
	"context"
	"crypto/tls"
	"math"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	pb "lossd/gen/lossd/v1"
)

// Version is the release of this package.
const Version = "0.3.0"

const (
	defaultAddress = "127.0.0.1:50051"
	// defaultTimeout is the server's own default limit on one request's work.
	defaultTimeout = 10 * time.Minute
	// reconnectDelay caps gRPC's wait between connection attempts, which otherwise grows to two minutes.
	reconnectDelay = 2 * time.Second
	roundRobin     = `{"loadBalancingConfig": [{"round_robin": {}}]}`
)

// Config says how to reach a server. Its zero value reaches the one in LOSSD_SERVER, or on this machine.
type Config struct {
	// Address is HOST:PORT or unix:PATH.
	Address string
	// Token is the bearer token. It defaults to LOSSD_TOKEN.
	Token string
	// TLS turns TLS on. An empty one trusts the system's authorities.
	TLS *tls.Config
	// Plaintext allows a token to go to another machine without TLS, which is otherwise refused.
	Plaintext bool
	// Timeout bounds a call whose context has no deadline, retries included. It defaults to ten minutes.
	Timeout time.Duration
	// NoRetries makes a call fail at once if the server is overloaded or away.
	NoRetries bool
	// WaitForServer tries an unreachable server until the call's deadline. Otherwise a new client gives
	// up after about a second, so a short job fails if it starts while the server restarts.
	WaitForServer bool
}

// Client is a connection to a server's replicas. It is safe for concurrent use.
type Client struct {
	// The generated stubs, for streams and for whole messages. Their unary calls get the retries and the errors too.
	Losses     pb.LossServiceClient
	Fits       pb.FitServiceClient
	Structures pb.StructureServiceClient

	connection  *grpc.ClientConn
	timeout     time.Duration
	noRetries   bool
	waits       bool
	hasAnswered atomic.Bool
}

// NewClient returns a client, which connects at its first call.
func NewClient(config Config) (*Client, error) {
	address := cmp.Or(config.Address, os.Getenv("LOSSD_SERVER"), defaultAddress)
	client := &Client{timeout: cmp.Or(config.Timeout, defaultTimeout), noRetries: config.NoRetries, waits: config.WaitForServer}
	if config.NoRetries && config.WaitForServer {
		return nil, invalid("WaitForServer", "is set together with NoRetries; give one or the other")
	}
	transport := insecure.NewCredentials()
	if config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	reconnection := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 10 * reconnectDelay}
	reconnection.Backoff.BaseDelay, reconnection.Backoff.MaxDelay = unreachableDelay, reconnectDelay
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithConnectParams(reconnection),
		grpc.WithDefaultServiceConfig(roundRobin),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithUnaryInterceptor(client.intercept),
	}
	if token := strings.TrimSpace(cmp.Or(config.Token, os.Getenv("LOSSD_TOKEN"))); token != "" {
		if config.TLS == nil && !config.Plaintext && !isLocal(address) {
			return nil, invalid("Token", "would cross the network unencrypted; set TLS, or Plaintext on a trusted network")
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer(func() string { return token })))
	}
	connection, err := grpc.NewClient(address, options...)
	if err != nil {
		return nil, invalid("Address", "cannot be used: %v", err)
	}
	client.connection = connection
	client.Losses, client.Fits = pb.NewLossServiceClient(connection), pb.NewFitServiceClient(connection)
	client.Structures = pb.NewStructureServiceClient(connection)
	return client, nil
}

// Close ends the connection, and any calls on it.
func (c *Client) Close() error {
	return c.connection.Close()
}

func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(strings.TrimPrefix(address, "dns:///"))
	return strings.HasPrefix(address, "unix:") || host == "localhost" || net.ParseIP(host).IsLoopback()
}

// bearer holds its token in a function, so that printing a client cannot show it.
type bearer func() string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + token()}, nil
}

func (bearer) RequireTransportSecurity() bool {
	return false
}
