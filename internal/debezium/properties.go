package debezium

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cdc-relay/internal/config"
)

// findings collects what a translation has to say.
type findings struct {
	mistakes config.Mistakes
	warnings []string
	unknown  []string // the properties that nothing reads and no table names in full
}

// file is one config file. It notes which properties were read, so that none goes unjudged.
type file struct {
	*findings
	written map[string]string // before references are resolved
	worker  map[string]string // declares the providers
	read    map[string]string
	// overridden are properties that another setting replaces, so that their references need not resolve.
	overridden []string
}

// scope is the part of a file below a prefix.
type scope struct {
	*file
	prefix string
}

func (s scope) below(prefix string) scope { return scope{s.file, s.prefix + prefix} }

func (s scope) has(name string) bool {
	_, ok := s.written[s.prefix+name]
	return ok
}

// names returns the scope's properties in order, without the prefix.
func (s scope) names() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.written)) {
		if short, ok := strings.CutPrefix(name, s.prefix); ok {
			names = append(names, short)
		}
	}
	return names
}

func (s scope) refuse(name, format string, args ...any) {
	s.mistakes.Addf(s.prefix+name, format, args...)
}

func (s scope) warn(name, format string, args ...any) {
	s.warnings = append(s.warnings, s.prefix+name+": "+fmt.Sprintf(format, args...))
}

func (s scope) override(names ...string) {
	for _, name := range names {
		s.overridden = append(s.overridden, s.prefix+name)
	}
}

// asWritten is for messages, which must not show what a provider gave.
func (s scope) asWritten(name string) string { return s.written[s.prefix+name] }

// exact returns a value with the spaces around it.
func (s scope) exact(name string) string {
	value, done := s.read[s.prefix+name]
	if !done && s.has(name) {
		var err error
		if value, err = resolve(s.asWritten(name), s.worker); err != nil && !slices.Contains(s.overridden, s.prefix+name) {
			s.refuse(name, "%v", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
		s.read[s.prefix+name] = value
	}
	return value
}

func (s scope) text(name, fallback string) string {
	if !s.has(name) {
		return fallback
	}
	return strings.TrimSpace(s.exact(name))
}

func (s scope) required(name string) string {
	value := s.text(name, "")
	if value == "" && !reference.MatchString(s.asWritten(name)) {
		s.refuse(name, "is missing")
	}
	return value
}

// choice returns one of the lower-case choices. The first is the default.
func (s scope) choice(name string, choices ...string) string {
	value := strings.ToLower(s.text(name, ""))
	if slices.Contains(choices, value) {
		return value
	}
	if value != "" {
		s.refuse(name, "%q is not supported; use %s", s.asWritten(name), strings.Join(choices, ", "))
	}
	return choices[0]
}

// option is choice with the default left empty.
func (s scope) option(name string, choices ...string) string {
	if value := s.choice(name, choices...); value != choices[0] {
		return value
	}
	return ""
}

func (s scope) flag(name string, fallback bool) bool {
	return s.choice(name, strconv.FormatBool(fallback), strconv.FormatBool(!fallback)) == "true"
}

// number reads an integer of so many bits.
func (s scope) number(name string, fallback int64, bits int) int64 {
	text := s.text(name, "")
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		s.refuse(name, "%q is not a whole number of at most %d bits", s.asWritten(name), bits)
		return fallback
	}
	return n
}

// list splits a value at the commas that no backslash precedes.
func (s scope) list(name string) (items []string) {
	const comma = "\x00"
	for item := range strings.SplitSeq(strings.ReplaceAll(s.text(name, ""), `\,`, comma), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, strings.ReplaceAll(item, comma, ","))
		}
	}
	return items
}

// judge deals with the scope's properties that nothing has read.
func (s scope) judge(known section) {
	for _, name := range s.names() {
		if _, done := s.read[s.prefix+name]; done {
			continue
		}
		if !slices.Contains(known.names(), name) {
			s.unknown = append(s.unknown, s.prefix+name)
		}
		value := s.text(name, "")
		switch group, harmless := known.find(name); {
		case group == nil:
			s.warn(name, "Debezium ignores this property, and so does the relay; the nearest that it knows is %s",
				s.prefix+config.Nearest(name, known.names()))
		case group.support == honoured:
			s.warn(name, "Debezium ignores this property in this config, and so does the relay")
		case group.support == refused && value != "" && !strings.EqualFold(value, harmless):
			s.refuse(name, "is not supported: %s", group.note)
		}
	}
}
