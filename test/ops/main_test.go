// Package ops tests what operators use: the verbs, metrics, probes, the status page, the dashboard and the alerts.
package ops

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func isZero(value float64) bool { return value == 0 }

func atLeast(least float64) func(float64) bool {
	return func(value float64) bool { return value >= least }
}

func requireAbsent(t *testing.T, relay *rig.Relay, metrics ...string) {
	t.Helper()
	for _, metric := range metrics {
		value, found := relay.Metric(metric)
		require.False(t, found, "%s is %v", metric, value)
	}
}

func waitStatus(relay *rig.Relay, path string, want int) (body string) {
	relay.Eventually(path+" answers as expected", func() bool {
		var status int
		status, body = relay.Get(path)
		return status == want
	})
	return body
}

func readRepoFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(rig.RepoPath(t, path))
	require.NoError(t, err)
	return string(content)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
