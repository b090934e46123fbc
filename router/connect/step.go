package connect

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

type step struct {
	when  func(w *work) bool // nil means always
	apply func(w *work)
}

func countTrue(flags ...bool) int {
	return len(slices.DeleteFunc(flags, func(flag bool) bool { return !flag }))
}

func (r *pipelineRouter) newStep(s Step) (compiled step, err error) {
	if s.When != nil {
		if compiled.when, err = newCondition(*s.When); err != nil {
			return compiled, err
		}
	}
	switch {
	case countTrue(s.Outbox != nil, s.DecodeMessage != nil, s.RenameTopic != nil, s.AddHeader != nil, s.Drop) != 1:
		err = errors.New("give exactly one of outbox, decode-message, rename-topic, add-header and drop")
	case s.Outbox != nil:
		compiled.apply, err = r.newOutbox(*s.Outbox)
	case s.DecodeMessage != nil:
		compiled.apply = r.newMessageDecoder(*s.DecodeMessage)
	case s.RenameTopic != nil:
		var renamer *memo[[]byte]
		renamer, err = newRenamer(*s.RenameTopic)
		compiled.apply = func(w *work) {
			if w.topic != nil {
				w.topic = renamer.get(w.topic)
			}
		}
	case s.AddHeader != nil:
		var h header
		var value *datum
		if value, err = literal(s.AddHeader.Value, &r.Header); err == nil {
			h, err = r.constantHeader(s.AddHeader.Name, value)
		}
		err = within("the literal of header "+s.AddHeader.Name, err)
		compiled.apply = func(w *work) { w.headers = append(w.headers, h) }
	default:
		compiled.apply = func(w *work) { w.stage = dropped }
	}
	return compiled, err
}

func newCondition(c Condition) (func(w *work) bool, error) {
	switch {
	case countTrue(c.Topic != "", c.HasHeader != "", c.Tombstone) != 1:
		return nil, errors.New("when: give exactly one of topic, has-header and tombstone")
	case c.Tombstone:
		return func(w *work) bool { return (w.stage == finished && (w.value == nil || w.value.null)) != c.Not }, nil
	case c.HasHeader != "":
		isIt := func(h header) bool { return string(h.name) == c.HasHeader }
		return func(w *work) bool { return slices.ContainsFunc(w.headers, isIt) != c.Not }, nil
	}
	pattern, err := WholeMatch(c.Topic)
	matches := &memo[bool]{compute: pattern.Match}
	return func(w *work) bool { return matches.get(w.topic) != c.Not }, err
}

func (r *pipelineRouter) newMessageDecoder(options DecodeMessage) func(w *work) {
	e := newExpander(&r.arena, Expansion{KeepNulls: options.KeepNulls})
	return func(w *work) {
		if w.stage != message {
			return
		}
		text := w.event.Change.Content
		if !utf8.Valid(text) {
			text, _ = unicode.UTF8.NewDecoder().Bytes(text) // replaces as Java does, and never fails
		}
		content, err := e.expand(text)
		if errors.Is(err, errNoSchema) {
			content, err = e.expandMembers(text)
		}
		if err != nil {
			w.fail(fmt.Errorf("decode the message's content: %w", err))
			w.stage = dropped
			return
		}
		w.stage, w.row = inserted, row{content: content}
	}
}
