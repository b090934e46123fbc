package relay

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// reminderInterval is how often a lasting problem is logged again.
const reminderInterval = 30 * time.Second

// board keeps the relay's role and present problems, and logs their changes. It is safe for concurrent use.
type board struct {
	log *slog.Logger

	mu       sync.Mutex
	role     Role
	problems map[reporter]*postedProblem
	errors   map[Cause]uint64
}

// reporter is the part of the relay that has a problem. Each has one at most.
type reporter int

const (
	bySession reporter = iota
	byFeed
	byGuard
	byHeartbeat
	byProducer // and one more for each further kind of trouble
)

type postedProblem struct {
	Problem
	logged time.Time
}

func (b *board) init(log *slog.Logger) {
	b.log, b.role, b.problems, b.errors = log, Connecting, map[reporter]*postedProblem{}, map[Cause]uint64{}
}

// report posts a problem, or with a nil error withdraws it.
func (b *board) report(by reporter, cause Cause, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.post(by, cause, err)
}

func (b *board) post(by reporter, cause Cause, err error) {
	posted := b.problems[by]
	if err == nil {
		if delete(b.problems, by); posted != nil {
			b.log.Info("recovered", "cause", posted.Cause, "after", time.Since(posted.Since).Round(time.Millisecond))
		}
		return
	}
	isNew := posted == nil || posted.Cause != cause
	if isNew {
		posted = &postedProblem{Problem: Problem{Cause: cause, Since: time.Now()}}
		b.problems[by] = posted
	}
	if isNew || by == bySession {
		b.errors[cause]++
	}
	isNews := by == bySession && posted.Message != err.Error()
	if posted.Message = err.Error(); isNews || time.Since(posted.logged) > reminderInterval {
		posted.logged = time.Now()
		if cause == CauseBlocked {
			b.log.Error("blocked", "cause", cause, "error", err)
		} else {
			b.log.Warn("retrying", "cause", cause, "error", err)
		}
	}
}

// become takes a role in which all is well.
func (b *board) become(role Role) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.post(bySession, "", nil)
	b.role = role
}

// disconnected replaces the problems of a session with the one that ended it.
func (b *board) disconnected(cause Cause, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.role = Connecting
	maps.DeleteFunc(b.problems, func(by reporter, _ *postedProblem) bool { return by != bySession })
	b.post(bySession, cause, err)
}

// halt logs nothing, because Run's caller gets the error.
func (b *board) halt(cause Cause, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.role, b.problems = Halted, map[reporter]*postedProblem{bySession: {Problem: Problem{cause, err.Error(), time.Now()}}}
	b.errors[cause]++
}

func (b *board) fill(state *State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	state.Role, state.Errors = b.role, maps.Clone(b.errors)
	for _, by := range slices.Sorted(maps.Keys(b.problems)) {
		state.Problems = append(state.Problems, b.problems[by].Problem)
	}
}
