package connect

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// This file spells text the way Java and Jackson do.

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

// A spelling is what a byte becomes in a JSON string: one or two bytes, and above them their number.
// It is irregular if that takes more bytes, or depends on the bytes that follow.
const (
	spellingSizeShift = 16
	irregular         = 1 << 31
)

var spellings = func() (table [256]uint32) {
	for b := range table {
		if table[b] = 1<<spellingSizeShift | uint32(b); needsCare[b] {
			table[b] = irregular
		}
	}
	for i, b := range []byte(escaped) {
		table[b] = 2<<spellingSizeShift | uint32(escapeLetters[i])<<8 | '\\'
	}
	return table
}()

// The bytes that have a short escape, and the letter of each.
const escaped, escapeLetters = "\"\\\b\f\n\r\t", `"\bfnrt`

// appendJSONString quotes as Jackson does: upper-case hex, and a surrogate pair for characters past U+FFFF.
func appendJSONString(out, text []byte) []byte {
	plain := skipPlain(text, 0)
	out, text = append(append(out, '"'), text[:plain]...), text[plain:]
	for len(text) > 0 {
		out, text = appendBlocks(out, text)
		for rest := max(0, len(text)-blockSize); len(text) > rest; {
			out, text = appendCharacter(out, text)
		}
	}
	return append(out, '"')
}

const blockSize = 16

// appendBlocks spells whole blocks up to the first with an irregular byte, and returns the rest of the text.
// A JSON payload has a quote every few bytes, so a branch on each would mostly be mispredicted.
func appendBlocks(out, text []byte) (grown, rest []byte) {
	type window = [256 + 1]byte // which no uint8 can overrun, so that there are no bounds checks
	for ; len(text) >= blockSize; text = text[blockSize:] {
		out = slices.Grow(out, len(window{}))
		to, block := (*window)(out[len(out):cap(out)]), (*[blockSize]byte)(text)
		var size uint8
		var seen uint32
		spell := func(b byte) {
			spelling := spellings[b]
			binary.LittleEndian.PutUint16(to[size:], uint16(spelling))
			size, seen = size+uint8(spelling>>spellingSizeShift), seen|spelling
		}
		for i := 0; i < blockSize; i += 4 {
			spell(block[i])
			spell(block[i+1])
			spell(block[i+2])
			spell(block[i+3])
		}
		if seen&irregular != 0 {
			break
		}
		out = out[:len(out)+int(size)]
	}
	return out, text
}

func appendCharacter(out, text []byte) (grown, rest []byte) {
	switch b, spelling := text[0], spellings[text[0]]; {
	case spelling>>spellingSizeShift == 2:
		return append(out, '\\', byte(spelling>>8)), text[1:]
	case isSurrogate(text):
		return appendEscape(out, surrogate(text)), text[3:]
	case spelling != irregular || b == surrogateLead:
		return append(out, b), text[1:]
	case b < ' ':
		return appendEscape(out, rune(b)), text[1:]
	}
	r, size := utf8.DecodeRune(text)
	if high, low := utf16.EncodeRune(r); size == 4 {
		return appendEscape(appendEscape(out, high), low), text[size:]
	}
	return utf8.AppendRune(out, r), text[size:]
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
