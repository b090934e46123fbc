//go:build full && linux

package rig

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFullUnpackedDebianPackagesDecodeLogically(t *testing.T) {
	t.Parallel()
	major := debianPostgresVersion(t)
	pg := newPostgres(t, PostgresOptions{Version: major})
	pg.BinDir = debianPostgres(t, major)
	pg.initdb(pg.DataDir)
	pg.configure()
	pg.Start()
	db := pg.NewDatabase(t)
	db.Exec("SELECT pg_create_logical_replication_slot('unpacked', 'pgoutput')")
	require.NotZero(t, db.ConfirmedLSN("unpacked"))
	require.Contains(t, Value[string](db, "SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'"), CacheDir(t))
}
