package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// The supported major versions of PostgreSQL.
const (
	OldestPostgres = 14
	NewestPostgres = 18
)

// PostgresVersion returns the major version that servers get by default.
func PostgresVersion(t T) int {
	t.Helper()
	if text := os.Getenv("RIG_POSTGRES"); text != "" {
		major, err := strconv.Atoi(text)
		require.NoError(t, err, "RIG_POSTGRES must be a major version, such as 18")
		return major
	}
	for major := NewestPostgres; major >= OldestPostgres; major-- {
		if installedPostgres(major) != "" {
			return major
		}
	}
	if !onPath("micromamba") && onPath("apt-get") {
		return debianPostgresVersion(t)
	}
	return NewestPostgres
}

// installedPostgres looks where Debian, Red Hat and Homebrew put a major version, and then on the PATH.
func installedPostgres(major int) string {
	for _, pattern := range []string{
		"/usr/lib/postgresql/%d/bin", "/usr/pgsql-%d/bin",
		"/opt/homebrew/opt/postgresql@%d/bin", "/usr/local/opt/postgresql@%d/bin",
	} {
		if dir := fmt.Sprintf(pattern, major); exists(filepath.Join(dir, "initdb")) {
			return dir
		}
	}
	initdb, _ := exec.LookPath("initdb")
	if version, _ := exec.Command(initdb, "--version").Output(); strings.Contains(string(version), fmt.Sprintf(") %d.", major)) {
		return filepath.Dir(initdb)
	}
	return ""
}

// PostgresBinDir returns the directory of a major version's programs. It downloads them if they are not installed.
func PostgresBinDir(t T, major int) string {
	t.Helper()
	if dir := installedPostgres(major); dir != "" {
		return dir
	}
	switch {
	case onPath("micromamba"):
		return filepath.Join(Conda(t, "postgres-"+strconv.Itoa(major), "postgresql="+strconv.Itoa(major)), "bin")
	case onPath("apt-get") && debianPostgresVersion(t) == major:
		return debianPostgres(t, major)
	}
	t.Fatalf("PostgreSQL %d is not installed. Install it, or micromamba, with which the rig fetches any version", major)
	return ""
}

// Conda installs packages from conda-forge into the cache's directory of that name, and returns the directory.
func Conda(t T, name string, packages ...string) string {
	t.Helper()
	return Cached(t, name, func(dir string) {
		t.Logf("installing %s from conda-forge into %s", strings.Join(packages, " "), dir)
		args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		Output(t, exec.Command("micromamba", append(args, packages...)...))
	})
}

// postgresOwner returns who runs the servers: nil for the current user, or nobody, since PostgreSQL refuses root.
func postgresOwner(t T) *syscall.Credential {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	require.NoError(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	require.NoError(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// GiveToPostgres makes a file or directory the property of the user who runs the servers.
func GiveToPostgres(t T, path string) {
	t.Helper()
	if owner := postgresOwner(t); owner != nil {
		require.NoError(t, os.Chown(path, int(owner.Uid), int(owner.Gid)))
	}
}

// initTemplate returns a data directory to copy, which is much quicker than initdb.
func (pg *Postgres) initTemplate() string {
	build := sha256.Sum256([]byte(pg.BinDir + Output(pg.t, pg.Command("initdb", "--version"))))
	return Cached(pg.t, fmt.Sprintf("initdb-%d-%x", pg.Version, build[:4]), func(dir string) {
		require.NoError(pg.t, os.Mkdir(dir, 0o700))
		GiveToPostgres(pg.t, dir)
		pg.initdb(dir)
	})
}

func (pg *Postgres) initdb(dir string, extra ...string) {
	args := []string{"--pgdata", dir, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"}
	Output(pg.t, pg.Command("initdb", append(args, extra...)...))
}
