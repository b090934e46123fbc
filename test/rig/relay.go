package rig

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

// Relay is a running cdc-relay.
type Relay struct {
	*Process
	Addr string // of its HTTP endpoints
}

// RelayOptions describes one start of the binary.
type RelayOptions struct {
	Args    []string // the verb and its flags
	Env     []string // NAME=value. No PG* or CDC_RELAY_* variable is inherited
	Release bool     // never use the race detector, for measurements of memory and speed
}

var raceBinary, releaseBinary shared[string]

// RelayBinary builds the relay once, with the race detector if this process has it.
func RelayBinary(t T) string {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	if !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return ReleaseBinary(t)
	}
	return raceBinary.get(t, func(t T) string { return Build(t, "cmd/cdc-relay", "-race") })
}

// ReleaseBinary builds the relay once, without the race detector.
func ReleaseBinary(t T) string {
	t.Helper()
	return releaseBinary.get(t, func(t T) string { return Build(t, "cmd/cdc-relay") })
}

// Build compiles one of this repository's programs, named by its directory, and returns the binary's path.
func Build(t T, program string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(TempDir(t), filepath.Base(program))
	// Leaving out debug information halves the time to link.
	cmd := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", "-o", binary}, flags, []string{"./" + program})...)
	cmd.Dir = RepoPath(t)
	Output(t, cmd)
	return binary
}

// StartRelay starts the binary and does not wait. The verb run gets a free --listen address unless it has one.
func StartRelay(t T, options RelayOptions) *Relay {
	t.Helper()
	relay, args := &Relay{}, options.Args
	if i := slices.Index(args, "--listen"); i >= 0 && i+1 < len(args) {
		relay.Addr = args[i+1]
	} else if len(args) > 0 && args[0] == "run" {
		relay.Addr = FreeAddr(t)
		args = slices.Concat(args[:1], []string{"--listen", relay.Addr}, args[1:])
	}
	binary := RelayBinary
	if options.Release {
		binary = ReleaseBinary
	}
	cmd := exec.Command(binary(t), args...)
	// The race detector would otherwise sleep for a second at exit.
	cmd.Env = slices.Concat(cleanEnviron(), []string{"GORACE=atexit_sleep_ms=0"}, options.Env)
	relay.Process = StartProcess(t, cmd)
	return relay
}

// Result is what a finished command gave.
type Result struct {
	Code   int
	Stdout string
	Output string // both streams
}

// RunRelay runs the binary to its end.
func RunRelay(t T, args ...string) Result {
	t.Helper()
	return StartRelay(t, RelayOptions{Args: args}).Result()
}

// Result waits for the process to exit.
func (p *Process) Result() Result {
	p.t.Helper()
	return Result{Code: p.Wait(), Stdout: p.Stdout(), Output: p.Logs()}
}

// Get fetches a path from the relay's HTTP endpoints. The status is zero if there was no answer.
func (r *Relay) Get(path string) (status int, body string) {
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + r.Addr + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(content)
}

// Metric sums the series of that name that have all the labels, each written as in `cause="kafka"`.
func (r *Relay) Metric(name string, labels ...string) (sum float64, found bool) {
	_, body := r.Get("/metrics")
	for line := range strings.Lines(body) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") || !containsAll(line, labels) {
			continue
		}
		if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64); err == nil {
			sum, found = sum+value, true
		}
	}
	return sum, found
}

// WaitMetric waits until a metric exists and satisfies accept, and returns its value.
func (r *Relay) WaitMetric(name string, accept func(float64) bool, labels ...string) (value float64) {
	r.t.Helper()
	r.Eventually("the expected value of "+name, func() (found bool) {
		value, found = r.Metric(name, labels...)
		return found && accept(value)
	})
	return value
}
