package router

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// members reads the top level of a JSON object as if it were a row. It reuses its memory.
type members struct {
	names   [][]byte
	values  [][]byte // a string's text, nil for null, and anything else as written
	buffer  []byte
	input   bytes.Buffer
	decoder jsontext.Decoder
}

// Nested values pass untouched, so what they hold is the consumer's business.
var lenientJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// read keeps the members that precede a mistake. Its error quotes nothing of the object.
func (m *members) read(object []byte) error {
	m.names, m.values, m.buffer = m.names[:0], m.values[:0], m.buffer[:0]
	m.input = *bytes.NewBuffer(object) // the decoder reads a bytes.Buffer in place
	m.decoder.Reset(&m.input, lenientJSON...)
	if token, err := m.decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return errors.New("not a JSON object")
	}
	for m.decoder.PeekKind() != '}' {
		name, err := m.next(object)
		if err != nil {
			return err
		}
		value, err := m.next(object)
		if err != nil {
			return err
		}
		m.names, m.values = append(m.names, name), append(m.values, value)
	}
	if _, err := m.decoder.ReadToken(); err != nil {
		return m.invalid()
	}
	if _, err := m.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return m.invalid()
	}
	return nil
}

func (m *members) next(object []byte) ([]byte, error) {
	value, err := m.decoder.ReadValue()
	if err != nil {
		return nil, m.invalid()
	}
	end := int(m.decoder.InputOffset())
	written := object[end-len(value) : end] // value itself is void after the next read
	switch {
	case written[0] == 'n':
		return nil, nil
	case written[0] != '"':
		return written, nil
	case bytes.IndexByte(written, '\\') < 0:
		return written[1 : len(written)-1], nil
	}
	start := len(m.buffer)
	if m.buffer, err = jsontext.AppendUnquote(m.buffer, written); err != nil {
		return nil, m.invalid()
	}
	return m.buffer[start:], nil
}

func (m *members) invalid() error {
	return fmt.Errorf("invalid or too deeply nested JSON after byte %d", m.decoder.InputOffset())
}
