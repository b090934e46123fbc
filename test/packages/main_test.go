// Package packages_test runs the relay in the forms in which it is shipped.
package packages_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func in(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return cmd
}

// requireRelays runs a binary in an empty directory, with no variables.
func requireRelays(t *testing.T, env *rig.Env, binary string, args ...string) {
	cmd := in(t.TempDir(), binary, args...)
	cmd.Env = []string{}
	relay := rig.StartProcess(t, cmd)
	relay.Eventually("the relay streams", func() bool { return env.DB.Walsender(env.Name) != 0 })
	id := env.Insert("key", "{}")
	require.Equal(t, []string{id}, rig.IDs(env.Kafka.WaitRecords(t, 1, env.Topic)))
	require.Zero(t, relay.Stop())
}
