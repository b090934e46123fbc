package connect

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Jackson's limits. Past them, Debezium treats the text as it treats invalid JSON.
const (
	maxNesting      = 1000
	maxNumberDigits = 1000
	maxNameLength   = 50_000
)

var (
	errSyntax  = errors.New("it is not valid JSON")
	errNesting = fmt.Errorf("it is nested more than %d levels deep", maxNesting)
)

// parser reads JSON as Jackson does: a repeated member keeps its first place and its last value, half of a
// surrogate pair survives, and text after the root is ignored.
type parser struct {
	*arena
	names nameIndex
	input []byte
	at    int
	err   error
	// keepSources makes the text of each object or array directly below the root its JSON.
	keepSources bool
}

// parse returns the document, and its text without what follows it. Nulls have kindNone, and arrays no items yet.
func (p *parser) parse(input []byte) (*datum, []byte, error) {
	p.input, p.at, p.err = input, 0, nil
	if len(input) == 0 || input[0] != '{' && input[0] != '[' {
		return nil, nil, errors.New("it does not start with { or [")
	}
	root := p.value(0)
	p.input = nil
	return root, input[:p.at], p.err
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.input); p.at++ {
		if b := p.input[p.at]; b > ' ' || b != ' ' && b != '\n' && b != '\t' && b != '\r' {
			return b
		}
	}
	return 0
}

func (p *parser) accept(b byte) bool {
	if p.peek() != b {
		return false
	}
	p.at++
	return true
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) value(depth int) *datum {
	d := p.new(kindNone)
	switch p.peek() {
	case '"':
		d.kind = kindString
		d.text, d.plain, d.unpaired = p.string()
	case '{':
		d.kind = kindStruct
		p.container(d, '}', depth+1)
	case '[':
		d.kind = kindArray
		p.container(d, ']', depth+1)
	case 't':
		d.kind, d.text = kindBool, p.word("true")
	case 'f':
		d.kind, d.text = kindBool, p.word("false")
	case 'n':
		d.null = p.word("null") != nil
	default:
		p.number(d)
	}
	return d
}

func (p *parser) word(word string) []byte {
	end := p.at + len(word)
	if end > len(p.input) || string(p.input[p.at:end]) != word {
		p.fail(errSyntax)
		return nil
	}
	p.at = end
	return p.input[end-len(word) : end]
}

func (p *parser) container(d *datum, closing byte, depth int) {
	if depth > maxNesting {
		p.fail(errNesting)
		return
	}
	start := p.at
	p.at++
	if p.accept(closing) {
		return
	}
	children, count := chain{parent: d}, 0
	for more := true; more && p.err == nil; more = p.accept(',') {
		if d.kind == kindArray {
			children.add(p.value(depth))
		} else if member := p.member(depth); member != nil {
			children.add(member)
			count++
		}
		if p.full() {
			p.fail(errTooManyValues)
		}
	}
	if !p.accept(closing) {
		p.fail(errSyntax)
	}
	if p.keepSources && depth == 2 {
		d.text = p.input[start:p.at]
	}
	if count > 1 && p.err == nil {
		p.mergeRepeated(d, count)
	}
}

func (p *parser) member(depth int) *datum {
	if p.peek() == '"' {
		name, plain, _ := p.string()
		if p.accept(':') && len(name) <= maxNameLength {
			member := p.value(depth)
			member.name, member.plainKey = name, plain
			return member
		}
	}
	p.fail(errSyntax)
	return nil
}

func (p *parser) mergeRepeated(object *datum, count int) {
	// Most objects are cleared by a small filter over the length and ends of their names.
	var seen [4]uint64
	suspect := false
	for m := object.first; m != nil && !suspect; m = m.next {
		var mark byte
		if n := len(m.name); n > 0 {
			mark = byte(n)*73 + m.name[0]*29 + m.name[n/2]*11 + m.name[n-1]
		}
		suspect = seen[mark/64]&(1<<(mark%64)) != 0
		seen[mark/64] |= 1 << (mark % 64)
	}
	if !suspect {
		return
	}
	p.names.reset(count)
	var previous *datum
	for m := object.first; m != nil; m = m.next {
		slot := p.names.slot(m.name)
		if *slot == nil {
			*slot, previous = m, m
			continue
		}
		previous.next = m.next
		next := (*slot).next
		**slot = *m
		(*slot).next = next
	}
}

func (p *parser) string() (text []byte, plain, unpaired bool) {
	start := p.at + 1
	end := skipPlain(p.input, start)
	if end < len(p.input) && p.input[end] == '"' {
		p.at = end + 1
		return p.input[start:end], true, false
	}
	out := p.buffer
	for ; end < len(p.input); end = skipPlain(p.input, start) {
		out, start = append(out, p.input[start:end]...), end+1
		b := p.input[end]
		switch {
		case b == '"':
			p.at = start
			return p.keep(out), false, unpaired
		case b >= utf8.RuneSelf:
			out = append(out, b)
			continue
		case b == '\\' && start < len(p.input):
			if i := strings.IndexByte(escapeLetters+"/", p.input[start]); i >= 0 {
				out, start = append(out, (escaped + "/")[i]), start+1
				continue
			}
		}
		r, ok := escapedUnit(p.input[end:])
		if !ok {
			break
		}
		start = end + len(`\u0000`)
		if !utf16.IsSurrogate(r) {
			out = utf8.AppendRune(out, r)
		} else if low, _ := escapedUnit(p.input[start:]); utf16.DecodeRune(r, low) != utf8.RuneError {
			out, start = utf8.AppendRune(out, utf16.DecodeRune(r, low)), start+len(`\u0000`)
		} else {
			out, unpaired = append(out, surrogateLead, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F), true
		}
	}
	p.fail(errSyntax)
	return nil, false, false
}

// escapedUnit reads the \uXXXX at the start of the text.
func escapedUnit(text []byte) (rune, bool) {
	if len(text) < len(`\u0000`) || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit), err == nil
}

// digits consumes one or more digits, and counts them.
func (p *parser) digits() int {
	start := p.at
	for p.at < len(p.input) && p.input[p.at]-'0' <= 9 {
		p.at++
	}
	if p.at == start {
		p.fail(errSyntax)
	}
	return p.at - start
}

// next consumes the very next byte if it is one of the two.
func (p *parser) next(one, other byte) bool {
	if p.at == len(p.input) || p.input[p.at] != one && p.input[p.at] != other {
		return false
	}
	p.at++
	return true
}

func (p *parser) number(d *datum) {
	start := p.at
	p.next('-', '-')
	whole, fraction, exponent := p.digits(), 0, 0
	startsWithZero := whole > 0 && p.input[p.at-whole] == '0'
	if p.next('.', '.') {
		fraction = p.digits()
	}
	if p.next('e', 'E') {
		p.next('+', '-')
		exponent = p.digits()
	}
	if startsWithZero && whole > 1 || whole+fraction+exponent > maxNumberDigits {
		p.fail(errSyntax)
	}
	if p.err != nil {
		return
	}
	d.text = p.input[start:p.at]
	switch {
	case fraction+exponent > 0:
		d.kind = kindFloat64
		isTiny := startsWithZero && bytes.HasPrefix(d.text[len(d.text)-fraction:], []byte("000")) // Java gives it an exponent
		if exponent == 0 && whole <= 7 && whole+fraction <= 15 && !isTiny {
			// Up to 15 digits survive the trip through a double, so only the trailing zeros change.
			for ; fraction > 1 && d.text[len(d.text)-1] == '0'; fraction-- {
				d.text = d.text[:len(d.text)-1]
			}
			return
		}
		f, _ := strconv.ParseFloat(string(d.text), 64) // out of range gives an infinity, as in Java
		d.text = p.keep(appendFloat(p.buffer, f, 64))
	case startsWithZero:
		d.kind, d.text = kindInt32, d.text[len(d.text)-1:]
	case whole <= 9:
		d.kind = kindInt32
	default:
		n, err := strconv.ParseInt(string(d.text), 10, 64)
		if err != nil {
			d.kind, d.tooBig = kindFloat64, true
		} else if d.kind = kindInt64; math.MinInt32 <= n && n <= math.MaxInt32 {
			d.kind = kindInt32
		}
	}
}
