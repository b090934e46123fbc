package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// CacheDir is where downloads are kept: $RIG_CACHE, or cdc-relay in the user's cache directory. Root gets
// /var/cache/cdc-relay, because PostgreSQL then runs as another user, who cannot read root's home.
func CacheDir(t T) string {
	t.Helper()
	if dir := os.Getenv("RIG_CACHE"); dir != "" {
		return dir
	}
	if os.Geteuid() == 0 && runtime.GOOS == "linux" {
		return "/var/cache/cdc-relay"
	}
	dir, err := os.UserCacheDir()
	require.NoError(t, err)
	return filepath.Join(dir, "cdc-relay")
}

// Cached returns the cache's directory of that name, and first has fill create it if no process has yet.
func Cached(t T, name string, fill func(dir string)) string {
	t.Helper()
	dir := filepath.Join(CacheDir(t), name)
	require.NoError(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	lock, err := os.Create(dir + ".lock")
	require.NoError(t, err)
	defer lock.Close()
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	if !exists(dir) || !exists(dir+".done") {
		require.NoError(t, os.RemoveAll(dir+".done"))
		require.NoError(t, os.RemoveAll(dir))
		fill(dir)
		require.NoError(t, os.WriteFile(dir+".done", nil, 0o644))
	}
	return dir
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// WriteFile writes a file of that name in a new temporary directory, and returns its path.
func WriteFile(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(TempDir(t), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

var repoRoot shared[string]

// RepoPath returns the absolute path of a file of this repository.
func RepoPath(t T, elements ...string) string {
	t.Helper()
	root := repoRoot.get(t, func(t T) string {
		return filepath.Dir(strings.TrimSpace(Output(t, exec.Command("go", "env", "GOMOD"))))
	})
	return filepath.Join(root, filepath.Join(elements...))
}
