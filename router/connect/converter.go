package connect

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"time"
)

const millisPerDay = 24 * 60 * 60 * 1000

var bareJSON = &Converter{Format: FormatJSON}

func (c *Converter) validate() error {
	if err := oneOf("format", c.Format, FormatJSON, FormatString, FormatBytes, FormatSimple); err != nil {
		return err
	}
	if c.Otherwise != nil {
		return c.Otherwise.validate()
	}
	return nil
}

// wantsSchemas reports whether the names of schemas can reach the output.
func (c *Converter) wantsSchemas() bool {
	return c.Schemas || c.Otherwise != nil && c.Otherwise.wantsSchemas()
}

// convert returns the bytes of d, which is nil for a null without a schema. They may be d's own.
func (c *Converter) convert(a *arena, d *datum) ([]byte, error) {
	if d == nil {
		return nil, nil
	}
	isBinary := d.kind == kindBytes && d.class() == classPlain
	switch c.Format {
	case FormatJSON:
		return c.toJSON(a, d)
	case FormatBytes:
		switch {
		case d.null && d.kind == kindBytes:
			return nil, nil
		case c.Otherwise != nil && (!isBinary || c.OtherwiseBytea):
			return c.Otherwise.convert(a, d)
		case !d.null && isBinary:
			return d.text, nil
		case d.kind == kindStruct || d.kind == kindArray:
			return bareJSON.toJSON(a, d)
		}
	}
	switch {
	case d.null:
		return nil, nil
	case d.kind == kindString && d.unpaired:
		return a.keep(appendEncoded(a.buffer, d.text)), nil
	case d.kind == kindString:
		return d.text, nil
	case c.Format == FormatSimple:
		return a.keep(appendSimple(a.buffer, d, false)), nil
	}
	return a.keep(appendJavaString(a.buffer, d)), nil
}

func (c *Converter) toJSON(a *arena, d *datum) ([]byte, error) {
	if !c.Schemas {
		return a.keep(c.appendJSON(a.buffer, d)), nil
	}
	w := schemaWriter{converter: c, out: append(a.buffer, `{"schema":`...), limit: len(a.buffer) + maxSchemaSize}
	if d.kind == kindRawJSON {
		w.out = append(w.out, "null"...)
	} else {
		w.schema(d)
	}
	if w.err != nil {
		return nil, w.err
	}
	return a.keep(append(c.appendJSON(append(w.out, `,"payload":`...), d), '}')), nil
}

func (c *Converter) appendJSON(out []byte, d *datum) []byte {
	if d.null {
		if d.logical == nil || d.logical.fallback == nil || c.KeepNulls {
			return append(out, "null"...)
		}
		d = d.logical.fallback
	}
	switch d.kind {
	case kindString:
		return appendQuoted(out, d.text, d.plain)
	case kindBytes:
		raw := d.text
		if d.class() == classDecimal {
			if c.NumericDecimals {
				return appendBigDecimal(out, d.text)
			}
			raw = unscaled(d.text)
		}
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), raw), '"')
	case kindFloat32, kindFloat64:
		if d.text[len(d.text)-1] > '9' { // NaN and the infinities
			return appendQuoted(out, d.text, true)
		}
	case kindArray:
		out = append(out, '[')
		for element := d.first; element != nil; element = element.next {
			out = append(c.appendJSON(out, element), ',')
		}
		return closeList(out, ']')
	case kindStruct:
		out = append(out, '{')
		for f := d.first; f != nil; f = f.next {
			if !f.absent {
				out = append(c.appendJSON(append(appendQuoted(out, f.name, f.plainKey), ':'), f), ',')
			}
		}
		return closeList(out, '}')
	}
	return append(out, d.text...)
}

func appendQuoted(out, text []byte, plain bool) []byte {
	if plain {
		return append(append(append(out, '"'), text...), '"')
	}
	return appendJSONString(out, text)
}

// closeList puts the closing bracket in place of the comma that follows the last item.
func closeList(out []byte, bracket byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, bracket)
}

// schemaWriter writes the JSON form of a schema.
type schemaWriter struct {
	converter *Converter
	out       []byte
	limit     int
	err       error
}

// path is the name of a struct that came from JSON: the names of the members that lead to it.
type path struct {
	parent *path
	name   []byte
}

func (p *path) isBlank() bool { return p == nil || p.parent == nil && isBlank(p.name) }

// append adds the name without its closing quote.
func (p *path) append(out []byte) []byte {
	if p.parent == nil {
		out = appendJSONString(out, p.name)
	} else {
		out = p.parent.append(out)
		dot := len(out)
		out = appendJSONString(out, p.name)
		out[dot] = '.'
	}
	return out[:len(out)-1]
}

func (w *schemaWriter) schema(d *datum) {
	w.members(d, nil)
	w.out = append(w.out, '}')
}

// members writes a schema but for its closing brace.
func (w *schemaWriter) members(d *datum, at *path) {
	w.out = append(append(append(w.out, `{"type":"`...), kindNames[d.kind]...), '"')
	own := path{name: d.text}
	if d.text != nil {
		at = &own
	}
	switch d.kind {
	case kindNone, kindRawJSON:
		w.err = errNoSchema
	case kindArray:
		w.out = append(w.out, `,"items":`...)
		if d.items.kind == kindStruct {
			w.members(d.items, at)
		} else {
			w.members(d.items, nil)
		}
		w.out = append(w.out, '}')
	case kindStruct:
		w.out = append(w.out, `,"fields":[`...)
		var inner path
		if !at.isBlank() && d.logical == nil {
			inner.parent = at
		}
		for f := d.first; f != nil && w.err == nil; f = f.next {
			if inner.name = f.name; !f.absent {
				w.members(f, &inner)
				w.out = append(appendQuoted(append(w.out, `,"field":`...), f.name, f.plainKey), "},"...)
			}
		}
		w.out = closeList(w.out, ']')
	}
	w.out = strconv.AppendBool(append(w.out, `,"optional":`...), !d.required)
	switch {
	case d.logical != nil:
		w.out = append(w.out, d.logical.attributes...)
		if d.logical.fallback != nil {
			w.out = w.converter.appendJSON(append(w.out, `,"default":`...), d.logical.fallback)
		}
	case len(w.out) > w.limit:
		w.err = errSchemaSize
	case d.kind == kindStruct && at != nil && w.err == nil:
		w.out = append(at.append(append(w.out, `,"name":`...)), '"')
	}
}

// instant returns the time of a datum that Java holds as a java.util.Date.
func instant(d *datum) time.Time {
	n, _ := strconv.ParseInt(string(d.text), 10, 64)
	if d.class() == classDays {
		n *= millisPerDay
	}
	return time.UnixMilli(n).UTC()
}

// appendJavaString follows toString, which is what StringConverter writes.
func appendJavaString(out []byte, d *datum) []byte {
	switch {
	case d.null:
		return append(out, "null"...)
	case d.class() == classDecimal:
		return appendBigDecimal(out, d.text)
	case d.class() != classPlain:
		return instant(d).AppendFormat(out, "Mon Jan 02 15:04:05 UTC 2006")
	case d.kind == kindBytes && string(d.name) == "value":
		// Java prints the address of a decimal's byte array here, which differs every time.
		return append(out, "[B@0"...)
	case d.kind == kindBytes:
		return fmt.Appendf(out, "java.nio.HeapByteBuffer[pos=0 lim=%[1]d cap=%[1]d]", len(d.text))
	case d.kind == kindArray:
		out = append(out, '[')
		for element := d.first; element != nil; element = element.next {
			if out = appendJavaString(out, element); element.next != nil {
				out = append(out, ", "...)
			}
		}
		return append(out, ']')
	case d.kind == kindStruct:
		out = append(out, "Struct{"...)
		for f := d.first; f != nil; f = f.next {
			if !f.absent && !f.null {
				out = append(appendJavaString(append(appendEncoded(out, f.name), '='), f), ',')
			}
		}
		return closeList(out, '}')
	case d.unpaired:
		return appendEncoded(out, d.text)
	}
	return append(out, d.text...)
}

// appendSimple follows SimpleHeaderConverter, which quotes text only inside an array or a struct.
func appendSimple(out []byte, d *datum, nested bool) []byte {
	switch {
	case d.null || d.class() == classDecimal:
	case d.class() != classPlain:
		at, layout := instant(d), timestampLayout
		if at.UnixMilli() < millisPerDay {
			layout = timeLayout
		} else if at.UnixMilli()%millisPerDay == 0 {
			layout = time.DateOnly
		}
		return at.AppendFormat(out, layout)
	case d.kind == kindString && nested:
		return appendSimpleQuoted(out, d.text)
	case d.kind == kindBytes && nested:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), d.text), '"')
	case d.kind == kindBytes:
		return base64.StdEncoding.AppendEncode(out, d.text)
	case d.kind == kindArray:
		out = append(out, '[')
		for element := d.first; element != nil; element = element.next {
			out = append(appendSimple(out, element, true), ',')
		}
		return closeList(out, ']')
	case d.kind == kindStruct:
		out = append(out, '{')
		for f := d.first; f != nil; f = f.next {
			if !f.absent {
				out = append(appendSimple(append(appendSimpleQuoted(out, f.name), ':'), f, true), ',')
			}
		}
		return closeList(out, '}')
	}
	return appendJavaString(out, d)
}

func appendSimpleQuoted(out, text []byte) []byte {
	out = append(out, '"')
	start := 0
	for i, b := range text {
		if b == '"' || b == '\\' {
			out, start = append(appendEncoded(out, text[start:i]), '\\'), i
		}
	}
	return append(appendEncoded(out, text[start:]), '"')
}

// isBlank reports whether Java's trim leaves nothing of the text.
func isBlank(text []byte) bool {
	for _, b := range text {
		if b > ' ' {
			return false
		}
	}
	return true
}
