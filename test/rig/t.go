package rig

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Timeout bounds every wait. It is generous because a busy machine must not fail a test.
var Timeout = 90 * time.Second

// T is the part of testing.TB that the rig and testify need.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	FailNow()
	Failed() bool
	Cleanup(func())
}

// Main runs a package's tests, stops the shared servers and exits.
func Main(m *testing.M) {
	code := m.Run()
	sweep()
	os.Exit(code)
}

// Run gives a program that is not a test a T, cleans up after it and returns its exit code. Call it once.
func Run(body func(T)) int {
	succeeded := Try(body)
	sweep()
	if !succeeded {
		return 1
	}
	return 0
}

// Try runs one step of such a program with a T of its own, cleans up after it and reports whether it succeeded.
func Try(body func(T)) bool {
	t, returned := &program{}, false
	wait(func() {
		body(t)
		returned = true
	})
	if !returned { // a server may have failed on the T that started it
		t.failed.Store(true)
	}
	for cleanup := t.pop(); cleanup != nil; cleanup = t.pop() {
		wait(cleanup)
	}
	return !t.Failed()
}

// wait runs f on a goroutine of its own, which FailNow may end.
func wait(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

type program struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

func (*program) Helper()        {}
func (p *program) Failed() bool { return p.failed.Load() }

func (*program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Errorf(format string, args ...any) {
	p.Logf(format, args...)
	p.failed.Store(true)
}

func (p *program) Fatalf(format string, args ...any) {
	p.Logf(format, args...)
	p.FailNow()
}

func (p *program) FailNow() {
	p.failed.Store(true)
	runtime.Goexit()
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) pop() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cleanups) == 0 {
		return nil
	}
	last := p.cleanups[len(p.cleanups)-1]
	p.cleanups = p.cleanups[:len(p.cleanups)-1]
	return last
}

// Eventually waits until condition holds, and fails after Timeout. The condition runs on the caller's goroutine.
func Eventually(t T, what string, condition func() bool) {
	t.Helper()
	EventuallyWithin(t, Timeout, what, condition)
}

// EventuallyWithin is Eventually with a limit of its own.
func EventuallyWithin(t T, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; !condition(); pause = min(pause*3/2, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain for: %s", limit, what)
		}
		time.Sleep(pause)
	}
}

// Consistently fails unless condition holds throughout the period.
func Consistently(t T, period time.Duration, what string, condition func() bool) {
	t.Helper()
	for end := time.Now().Add(period); condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			return
		}
	}
	t.Fatalf("stopped being true: %s", what)
}

// shared holds a value that is made on first use and kept until the process ends.
type shared[V any] struct {
	mu    sync.Mutex
	made  bool
	value V
}

func (s *shared[V]) get(t T, create func(T) V) V {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.made {
		s.value = create(processLifetime{t})
		s.made = true
	}
	return s.value
}

// processLifetime reports to a test, but leaves cleaning up to the janitor.
type processLifetime struct{ T }

func (processLifetime) Cleanup(func()) {}
