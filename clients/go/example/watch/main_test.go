package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// asProgram makes the test's own binary run the example, which saves building it again.
const asProgram = "RUN_THE_EXAMPLE"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// await starts a command that runs until the test ends, and returns the first match of pattern in
// what it prints, with all that came before.
func await(t *testing.T, command *exec.Cmd, pattern string) (match []string, printed string) {
	t.Helper()
	output := must(command.StdoutPipe())
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed += lines.Text() + "\n"
		if match = regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, output)
			return match, printed
		}
	}
	t.Fatalf("%s never printed %s, but:\n%s", command.Path, pattern, printed)
	return nil, ""
}

// servePrometheus starts one that has this history, in OpenMetrics' text, and that scrapes target.
func servePrometheus(ctx context.Context, t *testing.T, history, target string) (url string) {
	folder := t.TempDir()
	config := fmt.Sprintf(`scrape_configs: [{job_name: shop, scrape_interval: 1s, static_configs: [{targets: [%q], labels: {instance: a}}]}]`, target)
	for name, text := range map[string]string{"config.yml": config, "history.txt": history + "# EOF\n"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	backfill := exec.CommandContext(ctx, "promtool", "tsdb", "create-blocks-from", "openmetrics", folder+"/history.txt", folder+"/data")
	if output, err := backfill.CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v: %s", err, output)
	}
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	_ = free.Close()
	await(t, exec.CommandContext(ctx, "prometheus", "--config.file="+folder+"/config.yml",
		"--storage.tsdb.path="+folder+"/data", "--web.listen-address="+free.Addr().String()), "ready to receive web requests")
	return "http://" + free.Addr().String()
}

func TestEventsArePrintedOnceAndStatesOutlastARestart(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// For twenty minutes the queue has had one spike and the shop has been open. Now it is closed.
	now := time.Now().Truncate(time.Second)
	spike := now.Add(-200 * time.Second)
	var queue, open strings.Builder
	for at := now.Add(-20 * time.Minute); at.Before(now); at = at.Add(time.Second) {
		length := 10 + at.Sub(now).Abs()/time.Second%3
		if at.Equal(spike) {
			length = 500
		}
		fmt.Fprintf(&queue, "shop_queue{instance=\"a\",job=\"shop\"} %d %d\n", length, at.Unix())
		fmt.Fprintf(&open, "shop_open{instance=\"a\",job=\"shop\"} 1 %d\n", at.Unix())
	}
	shop := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprint(w, "shop_open 0\nshop_queue 11\n")
	}))
	defer shop.Close()
	url := servePrometheus(ctx, t, queue.String()+open.String(), shop.Listener.Addr().String())
	binary := cmp.Or(os.Getenv("LOSSD_BINARY"), "../../../../target/debug/lossd")
	server, _ := await(t, exec.CommandContext(ctx, binary, "serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"), `grpc=(\S+)`)

	states := filepath.Join(t.TempDir(), "states.json")
	example := func(flags ...string) *exec.Cmd {
		flags = append(flags, "-prometheus", url, "-lossd", server[1], "-states", states, "-step=1s", `-query={__name__=~"shop_.+"}`)
		command := exec.CommandContext(ctx, must(os.Executable()), flags...)
		command.Env = append(os.Environ(), asProgram+"=1")
		return command
	}
	// Four hours of seconds take two queries.
	first, err := example("-once", "-history=4h").CombinedOutput()
	began := regexp.MustCompile(`.* went \w+`).FindAllString(string(first), -1)
	wanted := spike.UTC().Format(time.RFC3339) + ` shop_queue{instance="a", job="shop"} went up`
	if err != nil || len(began) != 1 || began[0] != wanted {
		t.Fatalf("wanted only %s, got %v:\n%s", wanted, err, first)
	}

	// With no history to ask for, only the stored state can tell that the shop used to be open.
	shop.Start()
	_, second := await(t, example("-history=0"), `shop_open\{.*\} went down by 1$`)
	if strings.Contains(second, wanted) {
		t.Errorf("the spike was reported again:\n%s", second)
	}
}
