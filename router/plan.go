package router

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	defaultTopic = "outbox.event.{aggregatetype}"
	absent       = -1
)

// parsedRule is a Rule with its templates parsed.
type parsedRule struct {
	Rule
	topic   template
	headers []headerRule
}

type headerRule struct {
	name  string
	value template
}

func (r Rule) over(general Rule) Rule {
	if r.Header == nil {
		r.Header = general.Header
	}
	r.Topic = cmp.Or(r.Topic, general.Topic)
	r.IDColumn = cmp.Or(r.IDColumn, general.IDColumn)
	r.KeyColumn = cmp.Or(r.KeyColumn, general.KeyColumn)
	r.PayloadColumn = cmp.Or(r.PayloadColumn, general.PayloadColumn)
	r.TypeColumn = cmp.Or(r.TypeColumn, general.TypeColumn)
	r.HeadersColumn = cmp.Or(r.HeadersColumn, general.HeadersColumn)
	return r
}

func (r Rule) parse() (*parsedRule, error) {
	var mistakes []error
	topic, err := parseTemplate(cmp.Or(r.Topic, defaultTopic))
	if err == nil {
		err = CheckTopic([]byte(strings.Join(topic.text, "x")))
	}
	if err != nil {
		mistakes = append(mistakes, fmt.Errorf("topic: %w", err))
	}
	parsed := &parsedRule{Rule: r, topic: topic}
	for _, header := range r.Header {
		name, source, found := strings.Cut(header, "=")
		value, err := parseTemplate(strings.TrimSpace(source))
		if name = strings.TrimSpace(name); !found || name == "" {
			err = fmt.Errorf("%q is not NAME=TEMPLATE, such as source=orders or tenant={tenant_id}", header)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("header: %w", err))
		}
		parsed.headers = append(parsed.headers, headerRule{name, value})
	}
	return parsed, errors.Join(mistakes...)
}

// plan is a rule bound to one layout of columns.
type plan struct {
	width            int
	topic            *boundTemplate // nil if a column is missing
	id, key, payload int
	eventType        int
	headers          []boundHeader
	headersColumn    int
	bytea            []int
	err              error // the columns that are missing or ambiguous
}

type boundHeader struct {
	name  []byte
	value boundTemplate
}

// bind finds the rule's columns. Messages vary in their members, so for them the further headers are optional.
func (r *parsedRule) bind(columns []string, isMessage bool) *plan {
	b := binder{columns: columns, noun: "column"}
	if isMessage {
		b.noun = "member"
	}
	p := &plan{
		width:         len(columns),
		topic:         b.template(r.topic, r.Topic == "", "topic", true),
		id:            b.find(cmp.Or(r.IDColumn, "id"), r.IDColumn == "", "id-column", true),
		key:           b.find(cmp.Or(r.KeyColumn, "aggregateid"), r.KeyColumn == "", "key-column", true),
		payload:       b.find(cmp.Or(r.PayloadColumn, "payload"), r.PayloadColumn == "", "payload-column", true),
		eventType:     b.find(cmp.Or(r.TypeColumn, "type"), r.TypeColumn == "", "type-column", r.TypeColumn != "" && !isMessage),
		headersColumn: absent,
	}
	if r.HeadersColumn != "" {
		p.headersColumn = b.find(r.HeadersColumn, false, "headers-column", !isMessage)
	}
	for _, header := range r.headers {
		if value := b.template(header.value, false, "header", !isMessage); value != nil {
			p.headers = append(p.headers, boundHeader{[]byte(header.name), *value})
		}
	}
	if len(b.mistakes) > 0 {
		p.err = errors.New(strings.Join(b.mistakes, "; "))
	}
	return p
}

type binder struct {
	columns  []string
	noun     string
	mistakes []string
}

// find matches a name in any of its usual spellings. A name that the user chose prefers its exact spelling.
func (b *binder) find(name string, isDefault bool, setting string, required bool) int {
	found := absent
	wanted := spelling(name)
	exactOnly := !isDefault && slices.Contains(b.columns, name)
	for i, column := range b.columns {
		if exactOnly && column != name || spelling(column) != wanted {
			continue
		}
		if found != absent {
			b.mistakes = append(b.mistakes, fmt.Sprintf("both %q and %q could be the %s %s: choose one with --%s",
				b.columns[found], column, name, b.noun, setting))
			return absent
		}
		found = i
	}
	if found == absent && required {
		b.mistakes = append(b.mistakes, fmt.Sprintf("no %s %q: name another with --%s", b.noun, name, setting))
	}
	return found
}

func (b *binder) template(t template, isDefault bool, setting string, required bool) *boundTemplate {
	bound := &boundTemplate{text: t.text}
	for _, name := range t.columns {
		bound.columns = append(bound.columns, b.find(name, isDefault, setting, required))
	}
	if slices.Contains(bound.columns, absent) {
		return nil
	}
	return bound
}

// spelling gives aggregateid, aggregate_id and aggregateId one form, and likewise type and event_type.
func spelling(name string) string {
	plain := strings.ToLower(strings.ReplaceAll(name, "_", ""))
	if plain == "eventtype" {
		return "type"
	}
	return plain
}
