package connect

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	numberLiteral = regexp.MustCompile(`^[-+]?\d+(\.\d*)?([eE][-+]?\d{1,3})?$`)
	timeLiteral   = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|(\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d\.\d{3}Z)$`)
)

// literal types a constant header as Kafka Connect does, so that "1.0" is written as 1.
func literal(text string, converter *Converter) (*datum, error) {
	d := &datum{kind: kindString, text: []byte(text), required: true}
	trimmed := strings.TrimSpace(text)
	switch {
	case trimmed == "null":
		return nil, nil
	case trimmed == "true" || trimmed == "false":
		d.kind, d.text = kindBool, []byte(trimmed)
	case numberLiteral.MatchString(trimmed):
		typeNumber(d, trimmed)
	case timeLiteral.MatchString(text):
		return d, typeTime(d, text)
	}
	p := parser{arena: new(arena)}
	collection, document, err := p.parse([]byte(trimmed))
	if err != nil {
		return d, nil //nolint:nilerr // what is no JSON is text
	}
	switch integers, fractions := typeNumbers(collection); {
	case converter.wantsSchemas() || converter.Format == FormatString:
		return nil, errors.New("JSON needs the default header converter, or JsonConverter without schemas")
	case len(document) < len(trimmed):
		return nil, errors.New("text follows its JSON, which Kafka Connect would drop")
	case integers && fractions:
		return nil, errors.New("its JSON mixes integers and fractions, which Kafka Connect may respell")
	}
	return collection, nil
}

// typeNumbers reports which sorts of number a document has.
func typeNumbers(d *datum) (integers, fractions bool) {
	if d.kind == kindFloat64 && numberLiteral.Match(d.text) {
		typeNumber(d, string(d.text))
	}
	integers, fractions = d.kind.isInteger(), d.kind == kindFloat32 || d.kind == kindFloat64
	for child := d.first; child != nil; child = child.next {
		i, f := typeNumbers(child)
		integers, fractions = integers || i, fractions || f
	}
	return integers, fractions
}

// typeNumber takes the narrowest type that holds an integer, and a float wherever one does not overflow.
func typeNumber(d *datum, text string) {
	exact, _ := new(big.Rat).SetString(strings.Replace(strings.TrimSuffix(text, "."), ".e", "e", 1))
	if exact != nil && exact.IsInt() {
		for k, size := kindInt8, 8; k <= kindInt64; k, size = k+1, size*2 {
			if _, err := strconv.ParseInt(exact.Num().String(), 10, size); err == nil {
				d.kind, d.text = k, []byte(exact.Num().String())
				return
			}
		}
		if !strings.ContainsAny(text, ".eE") {
			d.kind, d.text, d.logical = kindBytes, []byte(exact.Num().String()), named(decimalName, "scale", "0").as(classDecimal)
			return
		}
	}
	if f, _ := strconv.ParseFloat(text, 32); !math.IsInf(f, 0) {
		d.kind, d.text = kindFloat32, appendFloat(nil, f, 32)
	} else if f, _ := strconv.ParseFloat(text, 64); !math.IsInf(f, 0) {
		d.kind, d.text = kindFloat64, appendFloat(nil, f, 64)
	}
}

func typeTime(d *datum, text string) error {
	const kafka = "org.apache.kafka.connect.data."
	var n int64
	if at, err := time.Parse(time.DateOnly, text); err == nil {
		d.kind, d.logical, n = kindInt32, named(kafka+"Date").as(classDays), at.UnixMilli()/millisPerDay
	} else if at, err := time.Parse(timestampLayout, text); err == nil {
		d.kind, d.logical, n = kindInt64, named(kafka+"Timestamp").as(classMillis), at.UnixMilli()
	} else if at, err := time.Parse(timestampLayout, "1970-01-01T"+text); err == nil {
		d.kind, d.logical, n = kindInt32, named(kafka+"Time").as(classMillis), at.UnixMilli()
	} else {
		return errors.New("it is no valid date or time, and Kafka Connect would roll it over into one")
	}
	d.text = strconv.AppendInt(nil, n, 10)
	return nil
}
