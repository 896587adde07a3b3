package lossd_test

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"lossd"
)

// server is the real program, on loopback. LOSSD_BINARY names it.
type server struct {
	process          *exec.Cmd
	address, metrics string
}

func serve(t *testing.T, address string, flags ...string) *server {
	binary := cmp.Or(os.Getenv("LOSSD_BINARY"), "../../target/debug/lossd")
	flags = append([]string{"serve", "--listen", address, "--metrics-listen=127.0.0.1:0"}, flags...)
	own := &server{process: exec.Command(binary, flags...)}
	own.process.Env = append(os.Environ(), "LOSSD_MAX_MESSAGE_MIB=1")
	log := must(own.process.StderrPipe())
	if err := own.process.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.kill)
	line := must(bufio.NewReader(log).ReadString('\n'))
	go io.Copy(io.Discard, log)
	ports := regexp.MustCompile(`grpc=(\S+) metrics=(\S+)`).FindStringSubmatch(line)
	own.address, own.metrics = ports[1], ports[2]
	return own
}

func (s *server) kill() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

func (s *server) hasShed() bool {
	reply := must(http.Get("http://" + s.metrics + "/metrics"))
	defer reply.Body.Close()
	return !strings.Contains(string(must(io.ReadAll(reply.Body))), "\nlossd_calls_shed_total 0\n")
}

func connect(t *testing.T, config lossd.Config) *lossd.Client {
	client := must(lossd.NewClient(config))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func start(t *testing.T, flags ...string) (*server, *lossd.Client) {
	own := serve(t, "127.0.0.1:0", flags...)
	return own, connect(t, lossd.Config{Address: own.address})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
