package router

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"cdc-relay/decoder"
)

const null = "<null>"

// row takes name=value pairs. A name that ends in ! is a bytea.
func row(pairs ...string) *Event {
	event := &Event{Source: Source{Table: &Table{Schema: "public", Name: "outbox"}}}
	var tuple decoder.Tuple
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		column := Column{Name: strings.TrimSuffix(name, "!")}
		if column.Name != name {
			column.Type.OID = pgtype.ByteaOID
		}
		if event.Table.Columns, tuple = append(event.Table.Columns, column), append(tuple, []byte(value)); value == null {
			tuple[len(tuple)-1] = nil
		}
	}
	event.Data = decoder.AppendInsert(nil, 1, tuple)
	_ = event.Change.Decode(event.Data)
	return event
}

func message(content string) *Event {
	return &Event{Source: Source{Data: []byte("M")}, Change: decoder.Message{Kind: decoder.Logical, Transactional: true, Content: []byte(content)}}
}

func show(record *Record) string {
	text := func(value []byte) string {
		if value == nil {
			return null
		}
		return string(value)
	}
	shown := text(record.Topic) + " | " + text(record.Key) + " | " + text(record.Value) + " |"
	for _, header := range record.Headers {
		shown += " " + string(header.Key) + "=" + text(header.Value)
	}
	return shown
}

func route(t *testing.T, rule Rule, event *Event) (*Record, error) {
	t.Helper()
	outbox, err := NewOutbox(rule, []TableRule{{Name: "outbox"}}, "outbox")
	require.NoError(t, err)
	record := &Record{}
	record.Reset()
	publish, err := outbox.Route(event, record)
	require.True(t, publish)
	return record, err
}

func TestRecords(t *testing.T) {
	const start = `{"id":1,"aggregatetype":"order","aggregateid":"k",`
	for name, test := range map[string]struct {
		rule  Rule
		event *Event
		want  string
	}{
		"defaults":        {Rule{}, row("id=1", "aggregatetype=order", "aggregateid=k", "type=T", `payload={"a":  1}`), `outbox.event.order | k | {"a":  1} | id=1 type=T`},
		"other spellings": {Rule{}, row("ID=1", "aggregate_type=order", "aggregateId=k", "event_type=T", "payload=p"), "outbox.event.order | k | p | id=1 type=T"},
		"nulls":           {Rule{Topic: "t"}, row("id=1", "aggregateid="+null, "payload="+null), "t | <null> | <null> | id=1"},
		"bytea":           {Rule{Topic: "t"}, row("id=1", "aggregateid=", `payload!=\x6869`), "t |  | hi | id=1"},
		"empty bytea":     {Rule{Topic: "t"}, row("id=1", "aggregateid=k", `payload!=\x`), "t | k |  | id=1"},
		"exact name wins": {Rule{Topic: "t", TypeColumn: "type"}, row("id=1", "aggregateid=k", "payload=p", "type=A", "event_type=B"), "t | k | p | id=1 type=A"},
		"headers": {
			Rule{Topic: "t", Header: []string{"source=shop", "trace={trace}", "pair = {{{id}}}"}, HeadersColumn: "meta"},
			row("id=1", "aggregateid=k", "payload=p", "trace="+null, `meta={"a": "x\ny", "n": 1.50, "gone": null}`),
			"t | k | p | id=1 source=shop pair={1} a=x\ny n=1.50",
		},
		"message":                {Rule{}, message(start + `"payload": {"a": 1.0, "a": [ ]} }`), `outbox.event.order | k | {"a": 1.0, "a": [ ]} | id=1`},
		"message with a string":  {Rule{}, message(start + `"payload":"\"\ud83d\ude00\""}`), `outbox.event.order | k | "😀" | id=1`},
		"message with a null":    {Rule{}, message(start + `"payload":null}`), `outbox.event.order | k | <null> | id=1`},
		"message without header": {Rule{Header: []string{"trace={trace}"}}, message(start + `"payload":""}`), `outbox.event.order | k |  | id=1`},
	} {
		t.Run(name, func(t *testing.T) {
			record, err := route(t, test.rule, test.event)
			require.NoError(t, err)
			require.Equal(t, test.want, show(record))
		})
	}
}

func TestBadEventsKeepTheirKeyAndHideTheirPayload(t *testing.T) {
	const start = `{"id":1,"aggregatetype":"order","aggregateid":"k"`
	for want, event := range map[string]*Event{
		`no column "payload"`:          row("id=1", "aggregatetype=order", "aggregateid=k", "body=secret"),
		`both "type" and "event_type"`: row("id=1", "aggregatetype=order", "aggregateid=k", "payload=secret", "type=A", "event_type=B"),
		`no member "payload"`:          message(start + `}`),
		`both "payload" and "payload"`: message(start + `,"payload":1,"payload":"secret"}`),
		"invalid":                      message(start + `,"payload":secret}`),
		"JSON after byte":              message(start + `,"payload":1} secret`),
		"too deeply nested":            message(start + `,"payload":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + `}`),
	} {
		record, err := route(t, Rule{}, event)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
		require.Equal(t, "outbox.event.order k", string(record.Topic)+" "+string(record.Key))
	}
}

func TestMistakesInRulesAreReportedTogether(t *testing.T) {
	_, err := NewOutbox(Rule{Topic: "a b", Header: []string{"nameless", "h={open"}}, []TableRule{{Name: "a.b.c"}}, "")
	for _, want := range []string{"topic:", `"nameless"`, `"{open"`, `"a.b.c"`} {
		require.ErrorContains(t, err, want)
	}
}

func TestTableNamesFollowSQL(t *testing.T) {
	for text, want := range map[string]TableName{
		"Outbox": {"public", "outbox"}, `App . "Out.""box"`: {"app", `Out."box`},
	} {
		name, err := ParseTableName(text)
		require.NoError(t, err)
		require.Equal(t, want, name)
	}
}

func TestTopicNames(t *testing.T) {
	require.NoError(t, CheckTopic([]byte("azAZ09._-")))
	for _, name := range []string{"", ".", "..", "a b", "é", "a@", "a[", "a`", "a{", strings.Repeat("a", 250)} {
		require.Error(t, CheckTopic([]byte(name)), name)
	}
	require.ErrorIs(t, CheckTopic(nil), ErrNullTopic)
}

func TestRoutingAllocatesNothing(t *testing.T) {
	outbox, err := NewOutbox(Rule{}, []TableRule{{Name: "outbox"}}, "outbox")
	require.NoError(t, err)
	var record Record
	for _, event := range []*Event{
		row("id=1", "aggregatetype=order", "aggregateid=k", "payload=p"),
		message(`{"id":1,"aggregatetype":"order","aggregateid":"k","payload":{"a":"\n"}}`),
	} {
		require.Zero(t, testing.AllocsPerRun(10, func() {
			record.Reset()
			_, err = outbox.Route(event, &record)
		}))
		require.NoError(t, err)
	}
}
