package parity

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"cdc-relay/internal/tail"
)

const digestLength, digestsPerLine = 5, 20

const (
	textTable = `CREATE TABLE outbox (aggregatetype text, aggregateid text, payload text, id int PRIMARY KEY DEFAULT -1);
		CREATE FUNCTION stored(text) RETURNS text LANGUAGE sql AS 'SELECT $1'`
	jsonbTable = `CREATE TABLE outbox (aggregatetype text, aggregateid text, payload jsonb, id int PRIMARY KEY DEFAULT -1);
		CREATE FUNCTION stored(text) RETURNS jsonb LANGUAGE plpgsql AS 'BEGIN RETURN $1::jsonb; EXCEPTION WHEN OTHERS THEN RETURN to_jsonb($1); END'`
)

// joined makes payloads that are large enough to be stored out of line, each of strings that hold a hundred others.
func joined(payloads []string) (large []string) {
	for parts := range slices.Chunk(payloads, 100) {
		text, _ := json.Marshal(map[string][]string{"parts": parts})
		large = append(large, string(text))
	}
	return large
}

func generatedScenarios() []scenario {
	const (
		expand    = "transforms.outbox.table.expand.json.payload=true"
		keepNulls = "transforms.outbox.table.json.payload.null.behavior=optional_bytes"
		keepEmpty = "transforms.outbox.table.json.payload.empty.array.behavior=optional_string"
		plainJSON = "value.converter=org.apache.kafka.connect.json.JsonConverter\nvalue.converter.schemas.enable=false"
	)
	var all []scenario
	add := func(name string, count int, mixedShapes bool, config ...string) {
		g := generator{Rand: rand.New(rand.NewPCG(uint64(len(all)), 4)), mixedShapes: mixedShapes}
		s := scenario{
			Name: "generated-" + name, AnyMemberOrder: mixedShapes,
			Config: append(config, "extended.headers.enabled=false"),
			Table:  textTable,
		}
		for range count {
			s.payloads = append(s.payloads, g.payload())
		}
		all = append(all, s)
	}
	add("expanded-with-schemas", 10_000, false, expand)
	add("nulls-kept", 2000, false, expand, keepNulls, keepEmpty)
	add("mixed-shapes", 2000, true, expand, plainJSON)
	add("as-struct-text", 2000, false, expand, keepNulls, "value.converter=org.apache.kafka.connect.storage.StringConverter")
	add("renamed-members", 1000, false, expand, "transforms.outbox.field.name.adjustment.mode=avro")
	add("quoted", 1000, false, plainJSON)
	add("jsonb", 2000, false, expand, plainJSON)
	all[len(all)-1].Table = jsonbTable
	add("large", 1000, false, expand)
	all[len(all)-1].payloads = joined(all[len(all)-1].payloads)
	return all
}

// insertPayloads gives each payload its index as its id, and a key that is as awkward as the payload.
func (r run) insertPayloads() {
	if r.payloads != nil {
		r.DB.Exec(`INSERT INTO outbox SELECT 'Order', right(payload, 9), stored(payload), n - 1
			FROM unnest($1::text[]) WITH ORDINALITY AS generated (payload, n)`, r.payloads)
	}
}

func payloadIndex(record tail.Record) int {
	id, _ := record.Header("id")
	index, _ := strconv.Atoi(string(id))
	return index
}

// digests keeps the golden file small: it has a short hash of the whole record for each payload.
func (r run) digests(records []tail.Record) string {
	digests := slices.Repeat([]string{"missing"}, len(r.payloads))
	for _, record := range records {
		if index := payloadIndex(record); index >= 0 {
			sum := sha256.Sum256([]byte(r.line(record)))
			digests[index] = base64.StdEncoding.EncodeToString(sum[:])[:digestLength]
		}
	}
	var out strings.Builder
	for line := range slices.Chunk(digests, digestsPerLine) {
		out.WriteString(strings.Join(line, " ") + "\n")
	}
	return out.String()
}

// generator writes JSON, mostly valid, with every spelling of numbers, strings and white space.
type generator struct {
	*rand.Rand
	// mixedShapes lets the objects of one array differ. Debezium then orders their members as it happens to.
	mixedShapes bool
}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) payload() string {
	text := g.object(0)(g)
	switch runes := []rune(text); g.IntN(40) {
	case 0:
		return string(runes[:g.IntN(len(runes))])
	case 1:
		return g.pick(" ", "\n", "x") + text
	case 2:
		return text + g.pick(" ", " tail", "}", `{"second": 1}`)
	case 3:
		return g.shape(0)(g)
	case 4:
		return `{"a": ` + g.pick("01", "1.", ".5", "+1", "1e", "-", "NaN", "tru", "nulls", `"\x"`, `"\u12"`, "\"\t\"", "'a'", "1,", "[1,]", "1 2", "/**/1") + "}"
	}
	return text
}

// shape makes values of one type, so that the elements of an array can agree.
type shape func(g generator) string

func (g generator) shape(depth int) shape {
	kinds := 14
	if depth > 3 {
		kinds = 9
	}
	switch kind := g.IntN(kinds); {
	case kind < 3:
		return generator.text
	case kind < 5:
		return generator.float
	case kind == 5:
		return func(g generator) string {
			return g.pick("0", "-0", "2147483647", "-2147483648", strconv.Itoa(g.IntN(2000)-1000), strconv.Itoa(int(g.Int32())))
		}
	case kind == 6:
		huge := g.IntN(15) == 0
		return func(g generator) string {
			if huge {
				return g.pick("9223372036854775808", "-123456789012345678901234567890")
			}
			return g.pick("2147483648", "-2147483649", "9223372036854775807", "-9223372036854775808", strconv.FormatInt(g.Int64()|1<<40, 10))
		}
	case kind == 7:
		return func(g generator) string { return g.pick("true", "false") }
	case kind == 8:
		empty := g.pick("null", "null", "[]", "{}")
		return func(generator) string { return empty }
	case kind < 12:
		return g.object(depth + 1)
	}
	return g.array(depth + 1)
}

func (g generator) array(depth int) shape {
	// Deeper inside an array, Debezium would keep the members of one shape, and which one changes from run to run.
	element, length, nullAt := generator{Rand: g.Rand}.shape(depth), 1+g.IntN(3), g.IntN(12)
	if g.mixedShapes && g.IntN(2) == 0 {
		element = generator.flatObject
	}
	stranger := ""
	if g.IntN(25) == 0 {
		stranger = g.pick(`, "x"`, ", 1", ", 1.5", ", 3000000000", ", [1]", `, ["x"]`, ", []", ", [null]")
	}
	return func(g generator) string {
		var elements []string
		for i := range length {
			if elements = append(elements, element(g)); i == nullAt {
				elements[i] = "null"
			}
		}
		return "[" + strings.Join(elements, ","+g.space()) + stranger + "]"
	}
}

// flatObject has some of a fixed set of members, whose types follow from their names.
func (g generator) flatObject() string {
	var members []string
	for _, i := range g.Perm(4)[:g.IntN(5)] {
		value := []string{g.text(), g.float(), "7", "true"}[i]
		members = append(members, fmt.Sprintf(`"m%d": %s`, i, g.pick(value, value, value, "null")))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

func (g generator) object(depth int) shape {
	var names []string
	var shapes []shape
	for range g.IntN(7 - depth) {
		names = append(names, g.pick(`"a"`, `"b"`, `"id"`, `"a_b"`, `"a-b"`, `"1st"`, `"a.b"`, `" "`, `"\u0061"`, `"value"`, `"total"`, `"Name"`, g.text(), `"n`+g.text()[1:]))
		shapes = append(shapes, g.shape(depth))
	}
	return func(g generator) string {
		var members []string
		for i, name := range names {
			members = append(members, g.space()+name+g.space()+":"+g.space()+shapes[i](g))
		}
		return "{" + strings.Join(members, ",") + g.space() + "}"
	}
}

func (g generator) space() string { return g.pick("", "", "", " ", " ", "\n  ", "\t", "\r\n") }

func (g generator) text() string {
	var out strings.Builder
	for range g.IntN(6) {
		out.WriteString(g.pick("a", "order", "a rather longer piece of text", "Z", "9", " ", "é", "ß", "日本語", "한글", "힣", "😀", "👩‍👩‍👧", "𝄞",
			"<&>", "/", "'", "=", ",", "\x7f", "\u2028", "\ufeff", "\ufffd", `\"`, `\\`, `\/`, `\b`, `\f`, `\n`, `\r`, `\t`, `\u0000`, `\u000b`,
			`\u001f`, `\u00e9`, `\u2029`, `\uFFFF`, `\ud83d\ude00`, `\uD83D`, `\udc00`))
	}
	return `"` + out.String() + `"`
}

func (g generator) float() string {
	switch g.IntN(6) {
	case 0:
		return g.pick("0.0", "-0.0", "0e0", "1.0", "10.50", "1e2", "1E+2", "0.001", "0.0009999", "9999999.999", "10000000.0", "1e7", "1e23",
			"2e-3", "4.9e-324", "1e-323", "1e-400", "1e400", "-1e400", "1.7976931348623157e308", "0.1000000000000000055511151231257827")
	case 1:
		if f := math.Float64frombits(g.Uint64()); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return strconv.FormatFloat(f, 'e', -1, 64)
		}
	case 2:
		return fmt.Sprintf("%de%d", g.IntN(2000)-1000, g.IntN(60)-30)
	}
	return fmt.Sprintf("%s%d.%0*d", g.pick("", "", "-"), g.Int64N(int64(math.Pow10(g.IntN(10)))), 1+g.IntN(12), g.Int64N(int64(math.Pow10(g.IntN(12)))))
}
