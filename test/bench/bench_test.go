//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestEveryMeasureGivesFigures(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	var o options
	_, err := newParser(&o).Parse([]string{
		"--kafka=fake", "--runs=1", "--warm-up=0", "--events=20000", "--latency-time=100ms", "--idle-time=100ms",
		"--measures=drain,latency,start,idle,wide", "--shapes=512KB", "--scale=0.08", "--chart", chart,
		"--contenders=relay,discard,pg_recvlogical,direct", "--relay=other GOGC=200 --debezium",
	})
	require.NoError(t, err)
	o.Postgres = rig.PostgresVersion(t)
	var out strings.Builder
	got := run(t, o, &out)

	ofRelay := []metric{rate, cpuPerEvent, peakRSS, medianLatency, p99Latency, startTime}
	for contender, metrics := range map[string][]metric{
		relay: ofRelay, "other": ofRelay, discard: {rate}, recvlogical: {rate}, direct: {medianLatency},
	} {
		for _, m := range metrics {
			require.Greater(t, median(got[contender][m]), 0.0, "%s of %s", m, contender)
		}
	}
	require.Contains(t, out.String(), "| 512KB | 40 | other |")
	require.Contains(t, out.String(), "| Idle CPU | at most 0.5%")
	require.NotContains(t, out.String(), "Debezium's", "a target that was not measured")

	svg, err := os.ReadFile(chart)
	require.NoError(t, err)
	var drawn struct {
		Labels []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &drawn))
	require.Contains(t, drawn.Labels, number(median(got[relay][rate])))
}

func TestPayloadsHaveTheirSizeAndCompressPoorly(t *testing.T) {
	for _, size := range []int{100, 1000, 16_000, 512_000} {
		var packed bytes.Buffer
		packer, pool := gzip.NewWriter(&packed), payloads(size, 1+100_000/size)
		for _, payload := range pool {
			require.Len(t, payload, size)
			require.True(t, json.Valid([]byte(payload)), payload)
			_, _ = packer.Write([]byte(payload))
		}
		require.NoError(t, packer.Close())
		require.Greater(t, packed.Len(), size*len(pool)*2/5)
	}
}

func TestAFailingContenderDropsOutAlone(t *testing.T) {
	l := &lab{t: t, options: options{Runs: 3}}
	got := l.inTurn("drain", []contender{{name: "broken"}, {name: "sound"}}, func(t rig.T, c contender, round int) figures {
		if c.name == "broken" && round == 1 {
			t.FailNow()
		}
		return figures{rate: float64(1000 * (round + 1))}
	})
	require.Equal(t, []string{"drain: broken"}, l.failures)
	require.Equal(t, []string{"failed"}, got.cells("broken", []metric{rate}))
	require.Equal(t, []string{"2,000 (1,000–3,000)"}, got.cells("sound", []metric{rate}))
}
