package connect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// This file spells values the way Java and Jackson do.

// surrogateLead starts the three-byte form of U+D000 to U+DFFF, whose upper half are the surrogates.
const surrogateLead = 0xED

// needsCare marks the bytes at which a JSON string may differ from its text.
var needsCare = func() (table [256]bool) {
	for b := range table {
		table[b] = b < ' ' || b == '"' || b == '\\' || b == surrogateLead || b >= 0xF0
	}
	return table
}()

// skipPlain returns the index of the first byte from i on that needs care, or the length of the text.
func skipPlain(text []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i+8 <= len(text) {
		w := binary.LittleEndian.Uint64(text[i:])
		// The lowest flagged byte is a control character, a quote, a backslash or not ASCII.
		flagged := (w | (w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) & highs
		if flagged == 0 {
			i += 8
			continue
		}
		for i += bits.TrailingZeros64(flagged) / 8; i < len(text); i++ {
			if needsCare[text[i]] {
				return i
			} else if text[i] < utf8.RuneSelf {
				break
			}
		}
	}
	for i < len(text) && !needsCare[text[i]] {
		i++
	}
	return i
}

func isSurrogate(text []byte) bool {
	return len(text) >= 3 && text[0] == surrogateLead && text[1] >= 0xA0
}

func surrogate(text []byte) rune { return 0xD000 | rune(text[1]&0x3F)<<6 | rune(text[2]&0x3F) }

// appendChars appends the text's UTF-16 code units.
func appendChars(chars []uint16, text []byte) []uint16 {
	for len(text) > 0 {
		if r, size := utf8.DecodeRune(text); isSurrogate(text) {
			chars, text = append(chars, uint16(surrogate(text))), text[3:]
		} else {
			chars, text = utf16.AppendRune(chars, r), text[size:]
		}
	}
	return chars
}

// appendJSONString quotes as Jackson does: upper-case hex, and a surrogate pair for characters past U+FFFF.
func appendJSONString(out, text []byte) []byte {
	out = append(out, '"')
	for start := 0; ; {
		i := skipPlain(text, start)
		out = append(out, text[start:i]...)
		if i == len(text) {
			return append(out, '"')
		}
		size := 1
		switch b := text[i]; {
		case b == '"' || b == '\\':
			out = append(out, '\\', b)
		case b >= '\b' && b <= '\r' && b != '\v':
			out = append(out, '\\', "btn.fr"[b-'\b'])
		case b < ' ':
			out = appendEscape(out, rune(b))
		case isSurrogate(text[i:]):
			out, size = appendEscape(out, surrogate(text[i:])), 3
		case b == surrogateLead:
			out = append(out, b)
		default:
			var r rune
			r, size = utf8.DecodeRune(text[i:])
			if high, low := utf16.EncodeRune(r); size == 4 {
				out = appendEscape(appendEscape(out, high), low)
			} else {
				out = utf8.AppendRune(out, r)
			}
		}
		start = i + size
	}
}

func appendEscape(out []byte, unit rune) []byte {
	const digits = "0123456789ABCDEF"
	return append(out, '\\', 'u', digits[unit>>12&15], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
}

// appendEncoded appends text as Java encodes it in UTF-8, with a question mark for half of a surrogate pair.
func appendEncoded(out, text []byte) []byte {
	for {
		i := bytes.IndexByte(text, surrogateLead)
		switch {
		case i < 0:
			return append(out, text...)
		case isSurrogate(text[i:]):
			out, text = append(append(out, text[:i]...), '?'), text[i+3:]
		default:
			out, text = append(out, text[:i+1]...), text[i+1:]
		}
	}
}

// appendFloat follows Double.toString and Float.toString, as of Java 19.
func appendFloat(out []byte, f float64, size int) []byte {
	magnitude := math.Abs(f)
	switch {
	case math.IsNaN(f):
		return append(out, "NaN"...)
	case math.IsInf(f, 1):
		return append(out, "Infinity"...)
	case math.IsInf(f, -1):
		return append(out, "-Infinity"...)
	case f == 0 || 1e-3 <= magnitude && magnitude < 1e7:
		out = strconv.AppendFloat(out, f, 'f', -1, size)
		if f == math.Trunc(f) {
			out = append(out, ".0"...)
		}
		return out
	}
	var scratch [32]byte
	text := strconv.AppendFloat(scratch[:0], f, 'E', -1, size)
	if bytes.IndexByte(text, '.') < 0 {
		// Java takes the nearest two digits, which for the smallest numbers do not end in 0.
		text = strconv.AppendFloat(scratch[:0], f, 'E', 1, size)
	}
	mantissa, exponent, _ := bytes.Cut(text, []byte("E"))
	out = append(append(out, mantissa...), 'E')
	if exponent[0] == '-' {
		out = append(out, '-')
	}
	return append(out, bytes.TrimLeft(exponent[1:], "0")...)
}

// appendBigDecimal follows BigDecimal.toString for a number in plain notation: below 0.000001 it has an exponent.
func appendBigDecimal(out, plain []byte) []byte {
	unsigned := bytes.TrimPrefix(plain, []byte("-"))
	fraction, isSmall := bytes.CutPrefix(unsigned, []byte("0."))
	digits := bytes.TrimLeft(fraction, "0")
	if len(digits) == 0 {
		digits = []byte("0")
	}
	exponent := len(digits) - 1 - len(fraction)
	if !isSmall || exponent >= -6 {
		return append(out, plain...)
	}
	out = append(append(out, plain[:len(plain)-len(unsigned)]...), digits[0])
	if len(digits) > 1 {
		out = append(append(out, '.'), digits[1:]...)
	}
	return strconv.AppendInt(append(out, 'E'), int64(exponent), 10)
}

// unscaled returns the digits of a number in plain notation as the shortest big-endian two's complement.
func unscaled(plain []byte) []byte {
	var n big.Int
	n.SetString(string(bytes.Replace(plain, []byte("."), nil, 1)), 10)
	negative := n.Sign() < 0
	if negative {
		n.Not(&n)
	}
	out := n.FillBytes(make([]byte, n.BitLen()/8+1))
	if negative {
		for i := range out {
			out[i] = ^out[i]
		}
	}
	return out
}

// adjuster makes names valid for Avro.
type adjuster struct {
	mode string
	dots bool // are valid, as in the name of a schema
}

func (a adjuster) active() bool { return a.mode != "" && a.mode != "none" }

func (a adjuster) append(out, name []byte) []byte {
	if !a.active() {
		return append(out, name...)
	}
	underscores := a.mode == "avro"
	for i, unit := range appendChars(make([]uint16, 0, 64), name) {
		r := rune(unit)
		letter, digit := r < utf8.RuneSelf && unicode.IsLetter(r), '0' <= r && r <= '9'
		switch {
		case letter, r == '_' && underscores, i > 0 && (digit || r == '.' && a.dots):
			out = append(out, byte(r))
		case underscores && digit:
			out = append(out, '_', byte(r))
		case underscores:
			out = append(out, '_')
		case r <= 0xFF:
			out = fmt.Appendf(out, "_u00%x", r)
		default:
			out = fmt.Appendf(out, "_u%x", r)
		}
	}
	return out
}
