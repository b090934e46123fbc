//go:build full

package parity

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

var update = flag.Bool("update", false, "write the golden files from Debezium's output")

func TestFullGoldenFilesAreDebeziums(t *testing.T) {
	worker := rig.StartConnect(t, rig.ConnectOptions{
		Brokers:  rig.SharedKafka(t).Bootstrap(),
		JVMFlags: append([]string{"-Dorg.slf4j.simpleLogger.log.io.debezium.transforms=off"}, rig.QuickJVM...),
	})
	for _, s := range scenarios(t) {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			kind := rig.FakeKafka
			if s.Topics != nil {
				kind = rig.RealKafka // Java's admin client cannot read the in-process broker's answer to CreateTopics
			}
			r := s.prepare(t, kind)
			r.connector["poll.interval.ms"] = "20"
			worker.Create(t, r.connector)
			r.play(t, func(what string, condition func() bool) { worker.WaitFor(t, r.Env.Name, what, condition) })
			worker.Delete(t, r.Env.Name)
			transcript := r.transcript(t, r.records(t))
			if *update {
				require.NoError(t, os.WriteFile(s.goldenPath(), []byte(transcript), 0o644))
			}
			require.Equal(t, s.golden(t), transcript)
		})
	}
}
