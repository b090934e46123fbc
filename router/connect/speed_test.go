package connect

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"cdc-relay/router"
)

// variedOrders are jsonb payloads of about 1 KB. They differ, so that the processor cannot learn their branches.
func variedOrders() (orders []string) {
	random := rand.New(rand.NewPCG(1, 2))
	words := func() string { return "A thing with a fairly long name, from the café"[:12+random.IntN(30)] }
	for range 256 {
		text := fmt.Sprintf(`{"id": %d, "note": "%s", "paid": true, "coupon": null, "lines": [`, random.IntN(1e6), words())
		for len(text) < 900 {
			text += fmt.Sprintf(`{"sku": "SKU-%d", "name": "%s", "price": %.2f, "quantity": %d}, `,
				random.IntN(1e4), words(), 200*random.Float64(), random.IntN(12))
		}
		orders = append(orders, strings.TrimSuffix(text, ", ")+`], "customer": {"id": 3000000001, "email": "zoë@example.com"}}`)
	}
	return orders
}

type shape struct {
	name     string
	pipeline Pipeline
	event    func(payload string) *router.Event
}

func commonShapes() []shape {
	row := func(payload string) *router.Event { return rowEvent(pgtype.JSONBOID, payload) }
	binary := func(payload string) *router.Event { return rowEvent(pgtype.ByteaOID, fmt.Sprintf(`\x%x`, payload)) }
	message := func(payload string) *router.Event {
		return messageEvent(`{"id": "e1", "aggregatetype": "Order", "aggregateid": "42", "payload": ` + payload + `}`)
	}
	header := Placement{Column: "type", In: InHeader}
	timed := pipeline(schemaJSON, nil, Placement{Column: "at", In: InEnvelope}, Placement{Column: "at", In: InHeader})
	timed.Steps[1].Outbox.TimestampColumn = "at"
	return []shape{
		{"string", pipeline(Converter{Format: FormatString}, nil, header), row},
		{"bytes", pipeline(Converter{Format: FormatBytes}, nil), binary},
		{"json", pipeline(plainJSON, nil), row},
		{"json-schemas", pipeline(schemaJSON, nil), row},
		{"envelope", timed, row},
		{"expanded", pipeline(plainJSON, &Expansion{}, header), row},
		{"expanded-schemas", pipeline(schemaJSON, &Expansion{}), row},
		{"message", pipeline(plainJSON, nil), message},
	}
}

// routeInTurn returns a function that routes the next payload through one router.
func (s shape) routeInTurn(t testing.TB, payloads ...string) func() error {
	r, err := New(s.pipeline)
	require.NoError(t, err)
	var events []*router.Event
	for i, payload := range payloads {
		events = append(events, s.event(payload))
		events[i].Table = events[0].Table
	}
	var record router.Record
	next := 0
	return func() error {
		record.Reset()
		next++
		_, err := r.Route(events[next%len(events)], &record)
		return err
	}
}

func BenchmarkRoute(b *testing.B) {
	for _, s := range commonShapes() {
		b.Run(s.name, func(b *testing.B) {
			once := s.routeInTurn(b, variedOrders()...)
			b.ReportAllocs()
			for b.Loop() {
				if err := once(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestCommonShapesAllocateNothing(t *testing.T) {
	orders := variedOrders()
	for _, s := range commonShapes() {
		once := s.routeInTurn(t, orders...)
		require.NoError(t, once())
		require.Zero(t, testing.AllocsPerRun(len(orders), func() { _ = once() }), s.name)
	}
}

// BenchmarkAwkwardPayloads shows a cost that grows faster than the payload as fewer MB/s at the larger size.
// Some of the larger ones are past a limit, and so measure the refusal.
func BenchmarkAwkwardPayloads(b *testing.B) {
	each := func(format string, n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	nested := func(open, inner, end string) string {
		return strings.Repeat(open, 400) + inner + strings.Repeat(end, 400)
	}
	for name, payload := range map[string]func(n int) string{
		"wide":        func(n int) string { return "{" + each(`"m%d": 1,`, n) + `"z": 1}` },
		"sparse":      func(n int) string { return `{"l": [` + each(`{"m%d": 1},`, n) + "{}]}" },
		"emoji":       func(n int) string { return `{"s": "` + each(`😀\n%d`, n) + `"}` },
		"numbers":     func(n int) string { return `{"l": [` + each("%d.5e-9,", n) + "1.0]}" },
		"open":        func(n int) string { return strings.Repeat(`{"a":`, n) },
		"deep":        func(n int) string { return nested(`{"a":`, "{"+each(`"m%d": {},`, n)+`"z": 1}`, "}") },
		"deep-arrays": func(n int) string { return nested(`{"a":[`, "{"+each(`"m%d": 1,`, n)+`"z": 1}`, ",{}]}") },
		"wide-then-empty": func(n int) string {
			return `{"l": [[{` + each(`"m%d": null,`, n) + `"z": 1}` + strings.Repeat(`,{"z": 1}`, n) + "]]}"
		},
		"wide-then-null": func(n int) string {
			return `{"l": [[{` + each(`"m%d": 1,`, n) + `"z": 1}` + strings.Repeat(",null", n) + "]]}"
		},
	} {
		for _, n := range []int{2000, 32_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				text := payload(n)
				once := shape{pipeline: pipeline(schemaJSON, &Expansion{}), event: commonShapes()[0].event}.routeInTurn(b, text)
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					_ = once()
				}
			})
		}
	}
}
