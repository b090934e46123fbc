//go:build full

package packages_test

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

// Only this machine's archive is built, as each further one takes minutes from a cold cache.
func TestFullArchive(t *testing.T) {
	t.Parallel()
	dist, unpacked, platform := t.TempDir(), t.TempDir(), runtime.GOOS+"_"+runtime.GOARCH
	plan := rig.Output(t, in(rig.RepoPath(t), "make", "--dry-run", "dist"))
	for _, target := range []string{"linux GOARCH=amd64", "linux GOARCH=arm64", "darwin GOARCH=amd64", "darwin GOARCH=arm64"} {
		require.Contains(t, plan, "CGO_ENABLED=0 GOOS="+target)
	}
	rig.Output(t, in(rig.RepoPath(t), "make", "dist", "VERSION=v1.2.3", "DIST="+dist, "PLATFORMS="+platform))

	name := "cdc-relay_v1.2.3_" + platform
	archive := filepath.Join(dist, name+".tar.gz")
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(read(t, archive))), name), read(t, filepath.Join(dist, "SHA256SUMS")))
	rig.Output(t, in(unpacked, "tar", "-xzf", archive))
	require.FileExists(t, filepath.Join(unpacked, name, "deploy", "systemd", "cdc-relay.service"))
	binary := filepath.Join(unpacked, name, "cdc-relay")
	if runtime.GOOS == "linux" {
		file, err := elf.Open(binary)
		require.NoError(t, err)
		defer file.Close()
		require.Nil(t, file.Section(".interp"), "a static binary names no loader")
	}
	require.Contains(t, rig.Output(t, in(unpacked, binary, "version")), "cdc-relay v1.2.3 ")
	env := rig.NewEnv(t)
	requireRelays(t, env, binary, env.Args("run", "--listen=")...)
}

// The clone has what is committed, so this notices a file that git ignores.
func TestFullGoInstallInAFreshClone(t *testing.T) {
	t.Parallel()
	clone, bin := t.TempDir(), t.TempDir()
	rig.Output(t, in(clone, "git", "clone", "--quiet", "file://"+rig.RepoPath(t), "."))
	install := in(clone, "go", "install", "./cmd/cdc-relay")
	// With these settings the build shares its cache with the archive's.
	install.Env = append(os.Environ(), "GOBIN="+bin, "GOFLAGS=-trimpath", "CGO_ENABLED=0")
	rig.Output(t, install)
	revision := strings.TrimSpace(rig.Output(t, in(clone, "git", "rev-parse", "HEAD")))
	require.NoError(t, os.RemoveAll(clone))
	require.Contains(t, rig.Output(t, in(bin, "./cdc-relay", "version")), "revision "+revision)
	env := rig.NewEnv(t)
	requireRelays(t, env, filepath.Join(bin, "cdc-relay"), env.Args("run", "--listen=")...)
}
