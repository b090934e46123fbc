// Package tail shows the records that the relay would publish, and compares them with those that Debezium writes.
package tail

import (
	"bytes"
	"encoding/json"
	"regexp"
	"time"
	"unicode/utf8"

	"cdc-relay/router/connect"
)

// Event is the record that the relay would publish for an event, or the reason why it would make a dead letter.
type Event struct {
	ID       string `json:"id,omitempty"`
	Position string `json:"position"`
	*Record
	Error string `json:"error,omitempty"`

	ownTimestamp bool // a column sets it, not the clock
}

// Record is a Kafka record as it is printed.
type Record struct {
	Topic     string    `json:"topic"`
	Partition *int32    `json:"partition,omitempty"` // nil if it is not known, or any would do
	Key       Bytes     `json:"key"`
	Value     Bytes     `json:"value"`
	Headers   []Header  `json:"headers"`
	Timestamp time.Time `json:"timestamp,omitzero"`
}

// Header is a name and a value, and is printed as such a pair.
type Header [2]Bytes

// Bytes are printed as null, as a string, or as {"base64": ...} if they are not UTF-8.
type Bytes []byte

// MarshalJSON implements json.Marshaler.
func (b Bytes) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case utf8.Valid(b):
		return compact(string(b)), nil
	}
	return compact(map[string][]byte{"base64": b}), nil
}

// compact returns the JSON of a value that is known to have one, without escapes for HTML.
func compact(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func (r Record) String() string { return string(compact(r)) }

// Header returns the value of the first header of this name.
func (r Record) Header(name string) (value Bytes, found bool) {
	for _, header := range r.Headers {
		if string(header[0]) == name {
			return header[1], true
		}
	}
	return nil, false
}

var (
	// The clock of a heartbeat, and of a message as opposed to its source.
	processingTime = regexp.MustCompile(`((?:^|"payload":|Struct)\{(?:"?op"?[:=]"?m"?,)?"?ts_ms"?[:=])\d+(\}+$|,"?source)`)
	arrayAddress   = regexp.MustCompile(`(Struct\{scale=\d+,value=\[B@)[0-9a-f]+`)
)

// Repeatable returns the record without what Debezium itself does not repeat from run to run: its run id, its clock,
// and the addresses of Java arrays.
func (r Record) Repeatable() Record {
	blank := func(b Bytes) Bytes {
		if len(b) == 0 {
			return b
		}
		return arrayAddress.ReplaceAll(b, []byte("${1}0"))
	}
	headers := make([]Header, len(r.Headers))
	for i, header := range r.Headers {
		if headers[i] = (Header{header[0], blank(header[1])}); string(header[0]) == connect.RunIDHeader {
			headers[i][1] = nil
		}
	}
	if _, routed := r.Header("id"); !routed && len(r.Value) > 0 {
		r.Value = processingTime.ReplaceAll(r.Value, []byte("${1}0${2}"))
	}
	r.Key, r.Value, r.Headers = blank(r.Key), blank(r.Value), headers
	return r
}
