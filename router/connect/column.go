package connect

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"cdc-relay/router"
)

// mapping says which Kafka Connect value stands for the values of a PostgreSQL type.
type mapping struct {
	schema datum
	// read completes a copy of the schema from PostgreSQL's text. Without it, the text is the value.
	read func(a *arena, d *datum, text []byte) error
	// generated stands for a default that a function computes. If it is nil, defaults are ignored.
	generated []byte
}

func (m *mapping) value(a *arena, text []byte) (*datum, error) {
	d := a.copy(&m.schema)
	switch {
	case text == nil:
		d.null = true
	case m.read == nil:
		d.text = text
	default:
		if err := m.read(a, d, text); err != nil {
			return nil, err
		}
	}
	if d.null && d.logical != nil && d.logical.fallback != nil {
		d.null, d.text = false, d.logical.fallback.text
	}
	return d, nil
}

func scalar(k kind, name, generated string) mapping {
	m := mapping{schema: datum{kind: k}, generated: []byte(generated)}
	if name != "" {
		m.schema.logical = named(name)
	}
	return m
}

func (m mapping) reading(read func(a *arena, d *datum, text []byte) error) mapping {
	m.read = read
	return m
}

func (m mapping) withoutDefault() mapping {
	m.generated = nil
	return m
}

func (p *Pipeline) mapColumn(column router.Column) mapping {
	m := p.mapType(column.Type)
	if column.Element != nil {
		element := *column.Element
		if element.Modifier < 0 {
			element.Modifier = column.Type.Modifier
		}
		m = arrayOf(p.mapType(element))
		m.schema.items.required = element.Labels != nil // Debezium has it so for enums alone
	}
	m.schema.required = column.NotNull
	if text := defaultText(column.Default, m.generated); text != nil {
		if fallback, err := m.value(new(arena), text); err == nil && fallback.kind != kindStruct && isValid(fallback) {
			described := logical{}
			if m.schema.logical != nil {
				described = *m.schema.logical
			}
			described.fallback, m.schema.logical = fallback, &described
		}
	}
	return m
}

// isValid checks a value whose text may be an expression or a placeholder.
func isValid(d *datum) bool {
	if d.kind.isInteger() {
		_, err := strconv.ParseInt(string(d.text), 10, 64)
		return err == nil
	}
	return !d.null
}

var (
	functionCall  = regexp.MustCompile(`^\(?[A-Za-z0-9_.]+\(.*\)|^(?i:current_(timestamp|time|date)|localtime(stamp)?)$`)
	quotedLiteral = regexp.MustCompile(`'([^']*(?:''[^']*)*)'`)
)

// defaultText returns what Debezium takes for the value of a default expression, or nil.
func defaultText(expression string, generated []byte) []byte {
	switch literal := quotedLiteral.FindStringSubmatch(expression); {
	case expression == "" || generated == nil || strings.HasPrefix(expression, "NULL::"):
		return nil
	case functionCall.MatchString(expression):
		return generated
	case literal != nil:
		return []byte(strings.ReplaceAll(literal[1], "''", "'"))
	}
	return []byte(expression)
}

func (p *Pipeline) mapType(t router.Type) mapping {
	switch t.OID {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return scalar(kindString, "", "")
	case pgtype.QCharOID, pgtype.InetOID, pgtype.CIDROID, pgtype.MacaddrOID, pgtype.Macaddr8OID,
		pgtype.Int4rangeOID, pgtype.Int8rangeOID, pgtype.NumrangeOID, pgtype.DaterangeOID, pgtype.TsrangeOID:
		return scalar(kindString, "", "").withoutDefault()
	case pgtype.UUIDOID:
		return scalar(kindString, "io.debezium.data.Uuid", "00000000-0000-0000-0000-000000000000")
	case pgtype.JSONOID, pgtype.JSONBOID:
		return scalar(kindString, "io.debezium.data.Json", "{}")
	case pgtype.XMLOID:
		return scalar(kindString, "io.debezium.data.Xml", "")
	case pgtype.Int2OID:
		return scalar(kindInt16, "", "0")
	case pgtype.Int4OID:
		return scalar(kindInt32, "", "0")
	case pgtype.Int8OID:
		return scalar(kindInt64, "", "0")
	case pgtype.OIDOID:
		return scalar(kindInt64, "", "").withoutDefault()
	case pgtype.BoolOID:
		return scalar(kindBool, "", "false").reading(readBool)
	case pgtype.Float4OID:
		return scalar(kindFloat32, "", "0").reading(readFloat)
	case pgtype.Float8OID:
		return scalar(kindFloat64, "", "0").reading(readFloat)
	case pgtype.NumericOID:
		return p.mapNumeric(t.Modifier)
	case pgtype.ByteaOID:
		return p.mapBytea()
	case pgtype.DateOID, pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return p.mapTime(t)
	}
	switch {
	case t.Labels != nil:
		m := scalar(kindString, "", "")
		m.schema.logical = named("io.debezium.data.Enum", "allowed", strings.Join(t.Labels, ","))
		return m
	case t.Name == "citext":
		return scalar(kindString, "", "").withoutDefault()
	}
	return mapping{read: func(*arena, *datum, []byte) error {
		return fmt.Errorf("the type %s is not supported in Kafka Connect's formats", t.Name)
	}}
}

var trueText, falseText = []byte("true"), []byte("false")

func readBool(_ *arena, d *datum, text []byte) error {
	if d.text = falseText; string(text) == "t" || string(text) == "true" {
		d.text = trueText
	}
	return nil
}

var errUnreadable = errors.New("its text cannot be read")

func readFloat(a *arena, d *datum, text []byte) error {
	size := 64
	if d.kind == kindFloat32 {
		size = 32
	}
	f, err := strconv.ParseFloat(string(text), size)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return errUnreadable
	}
	d.text = a.keep(appendFloat(a.buffer, f, size))
	return nil
}

// binary turns bytes into the value that the pipeline's mode asks for.
func (p *Pipeline) binary(a *arena, d *datum, raw []byte) {
	d.kind, d.plain = kindString, true
	switch p.Binary {
	case "base64":
		d.text = a.keep(base64.StdEncoding.AppendEncode(a.buffer, raw))
	case "base64-url-safe":
		d.text = a.keep(base64.URLEncoding.AppendEncode(a.buffer, raw))
	case "hex":
		d.text = a.keep(hex.AppendEncode(a.buffer, raw))
	default:
		d.kind, d.text = kindBytes, raw
	}
}

func (p *Pipeline) mapBytea() mapping {
	m := mapping{read: func(a *arena, d *datum, text []byte) error {
		digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
		raw, err := hex.AppendDecode(a.buffer, digits)
		if !isHex || err != nil {
			return errUnreadable
		}
		p.binary(a, d, a.keep(raw))
		return nil
	}}
	p.binary(new(arena), &m.schema, nil)
	m.schema.text = nil
	return m
}

var (
	variableScale = named("io.debezium.data.VariableScaleDecimal")
	plainNumber   = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
)

func init() {
	variableScale.attributes = append(variableScale.attributes, `,"doc":"Variable scaled decimal"`...)
}

func (p *Pipeline) mapNumeric(modifier int32) mapping {
	// The modifier holds the precision above a signed scale of 11 bits.
	precision, scale := int(modifier-4)>>16, int(((modifier-4)&0x7FF)^0x400)-0x400
	var m mapping
	var read func(a *arena, d *datum, plain []byte)
	switch {
	case p.Decimals == "double":
		return scalar(kindFloat64, "", "0").reading(readFloat)
	case p.Decimals == "string":
		m = scalar(kindString, "", "0.0")
		read = func(_ *arena, d *datum, plain []byte) { d.text = plain }
	case modifier < 0:
		fields := chain{parent: &m.schema}
		m.schema = datum{kind: kindStruct, logical: variableScale}
		fields.add(&datum{name: []byte("scale"), kind: kindInt32, required: true})
		fields.add(&datum{name: []byte("value"), kind: kindBytes, required: true})
		read = readVariableScale
	case scale < 0:
		return p.mapType(router.Type{Name: "numeric with a negative scale"})
	default:
		m = scalar(kindBytes, "", "0")
		m.schema.logical = named(decimalName, "scale", strconv.Itoa(scale), "connect.decimal.precision", strconv.Itoa(precision)).as(classDecimal)
		read = func(_ *arena, d *datum, plain []byte) { d.text = plain }
	}
	return m.reading(func(a *arena, d *datum, text []byte) error {
		switch special := specialNumbers[string(text)]; {
		case special != nil && p.Decimals == "string":
			d.text = special
		case special != nil:
			d.null = true
		case !plainNumber.Match(text):
			return errUnreadable
		case modifier < 0:
			read(a, d, text)
		default:
			read(a, d, withScale(a, text, scale))
		}
		return nil
	})
}

const decimalName = "org.apache.kafka.connect.data.Decimal"

var specialNumbers = map[string][]byte{
	"NaN": []byte("NAN"), "Infinity": []byte("POSITIVE_INFINITY"), "-Infinity": []byte("NEGATIVE_INFINITY"),
}

// withScale pads or cuts the fraction, as a default need not have its column's scale.
func withScale(a *arena, plain []byte, scale int) []byte {
	whole, fraction, _ := bytes.Cut(plain, []byte("."))
	if scale <= 0 {
		return whole
	} else if len(fraction) >= scale {
		return plain[:len(whole)+1+scale]
	}
	return a.keep(fmt.Appendf(a.buffer, "%s.%s%s", whole, fraction, strings.Repeat("0", scale-len(fraction))))
}

func readVariableScale(a *arena, d *datum, plain []byte) {
	whole, fraction, _ := bytes.Cut(plain, []byte("."))
	fraction = bytes.TrimRight(fraction, "0")
	scale, value := a.copy(d.first), a.copy(d.first.next)
	scale.text, value.text = a.integer(int64(len(fraction))), unscaled(bytes.Join([][]byte{whole, fraction}, nil))
	d.first, scale.next = scale, value
}

func arrayOf(element mapping) mapping {
	return mapping{schema: datum{kind: kindArray, items: &element.schema}, read: func(a *arena, d *datum, text []byte) error {
		_, rest, _ := bytes.Cut(text, []byte("{")) // bounds such as [0:1]= may come first
		elements := chain{parent: d}
		for len(rest) > 1 {
			if rest[0] == '{' {
				return errors.New("Kafka Connect has no arrays of several dimensions") //nolint:staticcheck // a proper noun
			} else if a.full() {
				return errTooManyValues
			}
			var item []byte
			item, rest = nextElement(a, rest)
			value, err := element.value(a, item)
			if err != nil {
				return err
			} else if !value.null && !isValid(value) {
				return errUnreadable
			}
			elements.add(value)
		}
		return nil
	}}
}

// nextElement splits an array's text after its first element and the comma or brace that follows.
func nextElement(a *arena, text []byte) (element, rest []byte) {
	if text[0] != '"' {
		if element, rest, _ = bytes.Cut(text[:len(text)-1], []byte(",")); len(rest) > 0 {
			rest = text[len(element)+1:]
		}
		if string(element) == "NULL" {
			return nil, rest
		}
		return element, rest
	}
	out, i := a.buffer, 1
	for ; i < len(text)-1 && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
		out = append(out, text[i])
	}
	return a.keep(out), text[min(i+2, len(text)):]
}
