package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"
)

func onPath(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// debianPostgresVersion returns the one major version that this release of Debian or Ubuntu carries.
func debianPostgresVersion(t T) int {
	t.Helper()
	find := func() [][]byte {
		depends, _ := exec.Command("apt-cache", "depends", "postgresql").Output()
		return regexp.MustCompile(`postgresql-(\d+)`).FindSubmatch(depends)
	}
	if find() == nil && os.Geteuid() == 0 {
		Output(t, exec.Command("apt-get", "update"))
	}
	match := find()
	require.NotNil(t, match, "apt knows no package postgresql: run sudo apt-get update")
	major, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return major
}

// debianPostgres unpacks the packages into the cache. Installing them would take root, and start a public server.
func debianPostgres(t T, major int) (binDir string) {
	t.Helper()
	server, client := fmt.Sprintf("postgresql-%d", major), fmt.Sprintf("postgresql-client-%d", major)
	root := Cached(t, "debian-"+server, func(dir string) {
		t.Logf("unpacking the package %s into %s", server, dir)
		packages := []string{server, client}
		plan := Output(t, exec.Command("apt-get", "install", "--simulate", "--no-install-recommends", server))
		for _, library := range regexp.MustCompile(`(?m)^Inst (lib\S+)`).FindAllStringSubmatch(plan, -1) {
			packages = append(packages, library[1])
		}
		download := exec.Command("apt-get", append([]string{"download"}, packages...)...)
		download.Dir = TempDir(t)
		Output(t, download)
		archives, err := filepath.Glob(filepath.Join(download.Dir, "*.deb"))
		require.NoError(t, err)
		for _, archive := range archives {
			Output(t, exec.Command("dpkg-deb", "--extract", archive, dir))
		}
	})
	return filepath.Join(root, "usr/lib/postgresql", strconv.Itoa(major), "bin")
}

// LibraryPath returns the LD_LIBRARY_PATH=... that the server's programs need if they were only unpacked, or nothing.
func (pg *Postgres) LibraryPath() []string {
	dirs, _ := filepath.Glob(filepath.Join(pg.BinDir, "../../../*-linux-gnu"))
	if len(dirs) == 0 || installedPostgres(pg.Version) == pg.BinDir {
		return nil
	}
	return []string{"LD_LIBRARY_PATH=" + dirs[0]}
}
