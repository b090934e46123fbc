package rig_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestAKilledProcessLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	const victim = "RIG_TEST_VICTIM"
	if os.Getenv(victim) != "" {
		pg := rig.StartPostgres(t, rig.PostgresOptions{})
		fmt.Println("serving", pg.Addr, pg.DataDir)
		pg.Process.Wait()
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victim+"=1")
	process := rig.StartProcess(t, cmd)
	fields := strings.Fields(process.WaitLog("serving"))
	addr, dir := fields[1], fields[2]
	require.DirExists(t, dir)

	process.Kill()
	rig.Eventually(t, "the data directory is gone", func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
	_, err := net.Dial("tcp", addr)
	require.Error(t, err)
}
