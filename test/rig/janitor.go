package rig

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"

	"github.com/stretchr/testify/require"
)

// The janitor's input ends when this process does, however that happens. SIGQUIT comes first because it lets
// PostgreSQL free its shared memory. Its backends leave the process group, so they may still write for a moment.
const janitorScript = `
cat >/dev/null
if kill -s QUIT -- "-$1"; then sleep 0.5; kill -s KILL -- "-$1"; fi
rm -rf "$2" || { sleep 2; rm -rf "$2"; }
`

// janitor ends every process of one group and removes one directory, once this process is gone.
type janitor struct {
	dir     string
	anchor  *exec.Cmd // leads the group, and keeps it in existence
	sweeper *exec.Cmd
	inputs  []io.Closer
}

var theJanitor = sync.OnceValues(func() (*janitor, error) {
	// Not $TMPDIR, which the database's user may be unable to enter, and which may be too long for a socket's path.
	dir, err := os.MkdirTemp("/tmp", "cdc-relay-rig-")
	if err != nil {
		return nil, err
	}
	j := &janitor{dir: dir, anchor: exec.Command("cat")}
	if err := errors.Join(os.Chmod(dir, 0o755), j.start(j.anchor)); err != nil {
		return nil, err
	}
	j.sweeper = exec.Command("sh", "-c", janitorScript, "janitor", strconv.Itoa(j.anchor.Process.Pid), dir)
	return j, j.start(j.sweeper)
})

func (j *janitor) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	j.inputs = append(j.inputs, input)
	return cmd.Start()
}

// sweep has the janitor do its work now, and waits for it.
func sweep() {
	j, err := theJanitor()
	if err != nil {
		return
	}
	for i, cmd := range []*exec.Cmd{j.anchor, j.sweeper} {
		_ = j.inputs[i].Close()
		_ = cmd.Wait()
	}
}

// supervise puts a command that is about to start in the janitor's care.
func supervise(t T, cmd *exec.Cmd) {
	t.Helper()
	j, err := theJanitor()
	require.NoError(t, err)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	cmd.SysProcAttr.Pgid = j.anchor.Process.Pid
}

// TempDir returns a new directory that every user can read, PostgreSQL's included.
func TempDir(t T) string {
	t.Helper()
	j, err := theJanitor()
	require.NoError(t, err)
	dir, err := os.MkdirTemp(j.dir, "")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
