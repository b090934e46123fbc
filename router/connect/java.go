package connect

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// This file spells numbers and names the way Java and Jackson do.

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
