package rig

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// Process is a running program whose output is captured. It is killed when its T ends.
type Process struct {
	t          T
	name       string
	cmd        *exec.Cmd
	exited     chan struct{}
	stdout     lockedBuffer
	logs       lockedBuffer
	killSignal syscall.Signal
}

// StartProcess starts cmd. Its output is printed if t fails. A Stdout or Stderr that is already set is left alone.
func StartProcess(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	return startProcess(t, cmd, syscall.SIGKILL)
}

func startProcess(t T, cmd *exec.Cmd, killSignal syscall.Signal) *Process {
	t.Helper()
	p := &Process{t: t, name: filepath.Base(cmd.Path), cmd: cmd, exited: make(chan struct{}), killSignal: killSignal}
	if cmd.Stdout == nil {
		cmd.Stdout = io.MultiWriter(&p.stdout, &p.logs)
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.logs
	}
	cmd.WaitDelay = 5 * time.Second // a child may keep the output open
	supervise(t, cmd)
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if _, race, found := strings.Cut(p.Logs(), "WARNING: DATA RACE"); found {
			t.Errorf("%s has a data race:%.6000s", p.name, race)
		}
		if t.Failed() {
			t.Logf("output of %s (pid %d):\n%s", p.name, p.PID(), p.lastLines())
		}
	})
	return p
}

// Output runs cmd to its end, fails unless it succeeds, and returns its standard output.
func Output(t T, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	supervise(t, cmd)
	require.NoError(t, cmd.Run(), "%s\n%s%s", cmd, &stdout, &stderr)
	return stdout.String()
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Logs returns both output streams so far.
func (p *Process) Logs() string { return p.logs.String() }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

func (p *Process) lastLines() string {
	lines := strings.SplitAfter(p.Logs(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "")
}

// Running reports whether the process has not exited yet.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Eventually waits until condition holds, and fails at once if the process exits first.
func (p *Process) Eventually(what string, condition func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		p.t.Helper()
		running := p.Running()
		if condition() {
			return true
		}
		if !running {
			p.t.Fatalf("%s ended (%v) during the wait for: %s\n%s", p.name, p.cmd.ProcessState, what, p.lastLines())
		}
		return false
	})
}

// WaitLog waits for a line of output that contains every part, and returns it.
func (p *Process) WaitLog(parts ...string) (line string) {
	p.t.Helper()
	p.Eventually("a log line with "+strings.Join(parts, " and "), func() bool {
		for line = range strings.Lines(p.Logs()) {
			if containsAll(line, parts) {
				return true
			}
		}
		return false
	})
	return line
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait waits for the process to exit, and returns its exit code: -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("%s is still running after %v", p.name, Timeout)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the process without warning, and waits until it is gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(p.killSignal)
	p.Signal(syscall.SIGCONT)
	p.Wait()
}

// PeakRSS returns the most memory, in bytes, that the running process has held. It needs Linux. The figure that
// wait(2) gives after the exit is no use, because it includes the parent's memory from before the exec.
func (p *Process) PeakRSS() int64 {
	p.t.Helper()
	require.True(p.t, p.Running(), "the peak RSS must be read before %s exits", p.name)
	status, err := p.proc().NewStatus()
	require.NoError(p.t, err)
	return int64(status.VmHWM)
}

// CPUTime returns user and system time so far. While the process runs, it needs Linux and has steps of 10 ms.
func (p *Process) CPUTime() time.Duration {
	p.t.Helper()
	if !p.Running() {
		return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	}
	stat, err := p.proc().Stat()
	require.NoError(p.t, err)
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

func (p *Process) proc() procfs.Proc {
	proc, err := procfs.NewProc(p.PID())
	require.NoError(p.t, err)
	return proc
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// cleanEnviron is this process's environment without the variables that would reconfigure PostgreSQL or the relay.
func cleanEnviron() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PG") || strings.HasPrefix(variable, "CDC_RELAY_")
	})
}
