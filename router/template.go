package router

import (
	"fmt"
	"strings"
)

// template is text with columns in it: text[0], columns[0], text[1], and so on, ending in text.
type template struct {
	text    []string
	columns []string
}

func parseTemplate(source string) (template, error) {
	var t template
	var text strings.Builder
	for rest := source; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			text.WriteByte(rest[0])
			rest = rest[2:]
		case rest[0] == '{':
			column, after, closed := strings.Cut(rest[1:], "}")
			if column = strings.TrimSpace(column); !closed || column == "" {
				return t, fmt.Errorf("%q has a { that does not start a {column}; write {{ for a brace", source)
			}
			t.text, t.columns = append(t.text, text.String()), append(t.columns, column)
			text.Reset()
			rest = after
		case rest[0] == '}':
			return t, fmt.Errorf("%q has a } without a {; write }} for a brace", source)
		default:
			text.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	t.text = append(t.text, text.String())
	return t, nil
}

// boundTemplate is a template whose columns have been found in a row's layout.
type boundTemplate struct {
	text    []string
	columns []int
}

// expand appends the template's text to buffer, and returns the grown buffer and the text.
// The text is nil if a column is NULL.
func (t boundTemplate) expand(buffer []byte, row [][]byte) (grown, text []byte) {
	start := len(buffer)
	for i, column := range t.columns {
		if row[column] == nil {
			return buffer[:start], nil
		}
		buffer = append(append(buffer, t.text[i]...), row[column]...)
	}
	buffer = append(buffer, t.text[len(t.columns)]...)
	return buffer, buffer[start:]
}
