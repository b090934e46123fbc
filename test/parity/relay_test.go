package parity

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"cdc-relay/internal/config"
	"cdc-relay/internal/debezium"
	"cdc-relay/internal/tail"
	"cdc-relay/test/rig"
)

// imageWorker has the default converters of Debezium's image, as the rig's worker does.
const imageWorker = `key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter`

func TestRelayWritesWhatDebeziumWrote(t *testing.T) {
	t.Parallel()
	worker := rig.WriteFile(t, "worker.properties", imageWorker)
	for _, s := range scenarios(t) {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			r := s.prepare(t, rig.FakeKafka)
			connector := rig.WriteConnector(t, r.connector)
			checkPrintedConfig(t, connector, worker)
			// This many starts are too slow under the race detector. The other tests keep it.
			relay := rig.StartRelay(t, rig.RelayOptions{Args: []string{"run", "--debezium", connector, "--worker", worker}, Release: true})
			r.play(t, relay.Eventually)
			if s.Parked > 0 {
				relay.Eventually("the dead letters are stored", func() bool { return r.parked() >= s.Parked })
			}
			require.Zero(t, relay.Stop())
			r.check(t, r.records(t))
			require.Equal(t, s.Parked, r.parked(), "dead letters")
		})
	}
}

// checkPrintedConfig requires that what cdc-relay config prints means the same as the two files.
func checkPrintedConfig(t *testing.T, connector, worker string) {
	want := config.Default()
	_, err := debezium.Load(connector, worker, want)
	require.NoError(t, err)
	var printed strings.Builder
	require.NoError(t, want.Print(&printed))
	got, _, mistakes := config.Load(config.Sources{File: rig.WriteFile(t, "relay.yaml", printed.String())})
	require.Empty(t, mistakes)
	want.Postgres, want.Name = config.WithoutPassword(want.Postgres), got.Name
	require.Equal(t, want, got)
}

func (r run) parked() int {
	if !rig.Value[bool](r.DB, "SELECT to_regclass('cdc_relay.dead_letters') IS NOT NULL") {
		return 0
	}
	return rig.Value[int](r.DB, "SELECT count(*) FROM cdc_relay.dead_letters")
}

func (r run) check(t *testing.T, records []tail.Record) {
	if r.payloads != nil {
		r.checkGenerated(t, records)
		return
	}
	var extra map[string]string
	records = slices.DeleteFunc(records, func(record tail.Record) bool {
		_, listed := r.Extra[string(record.Key)]
		if listed {
			if extra == nil {
				extra = map[string]string{}
			}
			extra[string(record.Key)] = record.Topic + " " + string(record.Value)
		}
		return listed
	})
	assert.Equal(t, r.Extra, extra, "the events on which Debezium fails")
	assert.Equal(t, r.golden(t), r.transcript(t, records))
}

func (r run) checkGenerated(t *testing.T, records []tail.Record) {
	want, got := strings.Fields(r.golden(t)), strings.Fields(r.digests(records))
	require.Len(t, records, len(r.payloads)+1)
	for _, record := range records {
		if i := payloadIndex(record); i >= 0 {
			require.Equal(t, want[i], got[i], "payload %d: %s\nvalue: %s", i, r.payloads[i], record.Value)
		}
	}
	require.Equal(t, want, got)
}
