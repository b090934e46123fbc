package connect

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"cdc-relay/decoder"
	"cdc-relay/router"
)

// test/parity holds this package to Debezium's bytes. These tests cover what Debezium cannot decide.

func column(name string, oid uint32) router.Column {
	return router.Column{Name: name, Type: router.Type{OID: oid, Name: fmt.Sprint("type ", oid), Modifier: -1}, PrimaryKey: name == "id"}
}

func rowEvent(payloadType uint32, payload string) *router.Event {
	table := &router.Table{Schema: "public", Name: "outbox", Columns: []router.Column{
		column("id", pgtype.UUIDOID), column("aggregatetype", pgtype.TextOID), column("aggregateid", pgtype.TextOID),
		column("type", pgtype.TextOID), column("at", pgtype.TimestampOID), column("payload", payloadType),
	}}
	tuple := decoder.Tuple{[]byte("e1"), []byte("Order"), []byte("42"), []byte("Created"), []byte("2024-01-02 03:04:05.678"), []byte(payload)}
	return &router.Event{Source: router.Source{Xid: 1, Table: table, Data: []byte{'I'}}, Change: decoder.Message{Kind: decoder.Insert, New: tuple}}
}

func messageEvent(content string) *router.Event {
	change := decoder.Message{Kind: decoder.Logical, Transactional: true, Prefix: []byte("outbox"), Content: []byte(content)}
	return &router.Event{Source: router.Source{Xid: 1, Data: []byte{'M'}}, Change: change}
}

func pipeline(value Converter, expand *Expansion, place ...Placement) Pipeline {
	outbox := &Outbox{
		IDColumn: "id", KeyColumn: "aggregateid", PayloadColumn: "payload", RouteColumn: "aggregatetype", Expand: expand, Place: place,
		Topic: Rename{Pattern: "(.*)", Replacement: "outbox.event.$1"},
	}
	return Pipeline{
		Server: "shop", ContextHeaders: true, Steps: []Step{{DecodeMessage: &DecodeMessage{}}, {Outbox: outbox}},
		Key: Converter{Format: FormatString}, Value: value, Header: Converter{Format: FormatSimple},
	}
}

func route(t testing.TB, p Pipeline, event *router.Event) (router.Record, error) {
	t.Helper()
	r, err := New(p)
	require.NoError(t, err)
	var record router.Record
	record.Reset()
	published, err := r.Route(event, &record)
	require.Equal(t, err == nil, published)
	return record, err
}

var (
	plainJSON  = Converter{Format: FormatJSON}
	schemaJSON = Converter{Format: FormatJSON, Schemas: true}
)

// order is a jsonb payload of about 1 KB.
var order = `{"id": 90210, "note": "Leave it at the back door, and don't ring: the café opens at nine.", "paid": true, "coupon": null, "lines": [` +
	strings.Repeat(`{"sku": "SKU-4711-XL", "name": "A thing with a fairly long name", "price": 129.50, "quantity": 2}, `, 7) +
	`{"sku": "SKU-1", "name": "Last", "price": 0.99, "quantity": 1}], "customer": {"id": 3000000001, "email": "someone@example.com"}}`

func TestADeadLetterKeepsItsFinalTopicAndKey(t *testing.T) {
	p := pipeline(plainJSON, nil)
	p.Steps = append(p.Steps, Step{When: &Condition{Tombstone: true}, Drop: true}, Step{RenameTopic: &Rename{Pattern: `outbox\.(.*)`, Replacement: "$1"}})
	record, err := route(t, p, rowEvent(pgtype.PointOID, "(1,2)"))
	require.EqualError(t, err, "column payload: the type type 600 is not supported in Kafka Connect's formats")
	require.Equal(t, []string{"e1", "event.Order", "42"}, []string{string(record.ID), string(record.Topic), string(record.Key)})
}

func TestARowThatNoRouterTakesIsADeadLetter(t *testing.T) {
	p := pipeline(plainJSON, nil)
	p.Steps[1].When = &Condition{Topic: "other"}
	_, err := route(t, p, rowEvent(pgtype.TextOID, "secret"))
	require.ErrorContains(t, err, "no outbox router applies to shop.public.outbox")
}

func TestTimestampsThatKafkaCannotHold(t *testing.T) {
	p := pipeline(plainJSON, nil)
	p.Steps[1].Outbox.TimestampColumn = "at"
	event := rowEvent(pgtype.TextOID, "x")
	record, err := route(t, p, event)
	require.NoError(t, err)
	require.Equal(t, time.Date(2024, 1, 2, 3, 4, 5, 678e6, time.UTC), record.Timestamp)
	for _, text := range []string{"1969-12-31 23:59:59", "infinity", "-infinity", "2024-01-02 03:04:05 BC"} {
		event.Change.New[4] = []byte(text)
		_, err := route(t, p, event)
		require.ErrorContains(t, err, "cannot be a Kafka timestamp", text)
	}
}

func TestLimits(t *testing.T) {
	var sparse, wide strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&sparse, `{"m%d": 1},`, i)
		fmt.Fprintf(&wide, `"m%d": 1,`, i)
	}
	longName := `{"` + strings.Repeat("n", 40_000) + `":`
	for payload, want := range map[string]error{
		`{"l": [` + strings.Repeat("1,", maxValues) + `1]}`:            errTooManyValues,
		`{"l": [` + sparse.String() + `{}]}`:                           errTooManyValues,
		strings.Repeat(longName, 100) + "1" + strings.Repeat("}", 100): errSchemaSize,
		`{` + wide.String() + wide.String() + `"z": 1}`:                nil,
		`{"a": ` + strings.Repeat("[", 1<<20):                          nil, // stays text, as in Debezium
	} {
		_, err := route(t, pipeline(schemaJSON, &Expansion{}), rowEvent(pgtype.TextOID, payload))
		require.ErrorIs(t, err, want, payload[:20])
	}
	_, err := route(t, pipeline(plainJSON, nil), messageEvent(strings.Repeat(`{"a":`, 2000)))
	require.ErrorIs(t, err, errNesting)
}

func TestPatternsThatGoWouldMisreadAreRefused(t *testing.T) {
	for _, pattern := range []string{`(?!a).*`, `(a)\1`, `a++`, `[a-z&&[^b]]`, `[[:alpha:]]`, `\v`, `(?U)a*`, `a)(b`, `\12`} {
		_, err := WholeMatch(pattern)
		require.ErrorContains(t, err, "cannot run the regular expression", pattern)
	}
	for pattern, text := range map[string]string{`\Q[[a`: "[[a", `[\[&]\\v`: `[\v`, `a|ab`: "ab"} {
		compiled, err := WholeMatch(pattern)
		require.NoError(t, err)
		require.True(t, compiled.MatchString(text), pattern)
	}
}

func TestConstantsThatConnectWouldRewriteAreRefused(t *testing.T) {
	for _, value := range []string{"[1, 2.5]", "[1] x", "2024-13-45", "25:00:00.000Z"} {
		p := pipeline(plainJSON, nil)
		p.Steps = append(p.Steps, Step{AddHeader: &AddHeader{Name: "mark", Value: value}})
		_, err := New(p)
		require.ErrorContains(t, err, "the literal of header mark", value)
	}
}

func TestEveryMistakeIsReported(t *testing.T) {
	p := pipeline(Converter{Format: "avro"}, nil, Placement{Column: "a", In: "body"}, Placement{Column: "payload", In: InEnvelope})
	p.Steps[1].Outbox.Topic.Replacement, p.Times = "${nope}", "structured"
	p.Steps = append(p.Steps, Step{}, Step{Drop: true, When: &Condition{}})
	_, err := New(p)
	for _, part := range []string{`"avro"`, `"body"`, "two fields named payload", "${nope}", `"structured"`, "step 3: give exactly one", "step 4: when"} {
		require.ErrorContains(t, err, part)
	}
}

func FuzzExpansionGivesValidJSON(f *testing.F) {
	for _, seed := range []string{order, `{"l":[{"a":[]},{"a":[{"b":null}],"c-d":1e400}],"l":[[{}],[]]}`, `{"\ud800":"\u00e9\n"} x`} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, payload string, keep bool) {
		payload = strings.ToValidUTF8(payload, "")
		for _, names := range []string{"none", "avro"} {
			p := pipeline(schemaJSON, &Expansion{KeepNulls: keep, KeepEmptyArrays: keep, MemberNames: names})
			record, err := route(t, p, rowEvent(pgtype.TextOID, payload))
			require.NoError(t, err)
			require.True(t, json.Valid(record.Value), "%s", record.Value)
		}
		record, err := route(t, pipeline(plainJSON, nil), messageEvent(`{"id":1,"aggregatetype":"a","aggregateid":1,"payload":`+payload+`}`))
		require.True(t, err != nil || json.Valid(record.Value), "%s", record.Value)
	})
}
