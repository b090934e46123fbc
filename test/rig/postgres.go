package rig

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// PostgresOptions describes a server. The zero value is a quick one, with wal_level=logical, that trusts everyone.
type PostgresOptions struct {
	Version  int               // the major version; zero means PostgresVersion
	Settings map[string]string // for postgresql.conf, unquoted
	HBA      []string          // lines of pg_hba.conf, which come before those that trust everyone
	Durable  bool              // turns fsync on
	// Initdb runs initdb, with InitdbArgs. Other servers are copies of one template, and so share a system identifier.
	Initdb     bool
	InitdbArgs []string
}

// Postgres is a private server. Its superuser is postgres.
type Postgres struct {
	// Process is the postmaster of the latest start.
	Process *Process
	Version int
	Port    int
	Addr    string
	BinDir  string
	DataDir string
	Dir     string // holds DataDir and the socket; the server's user may write here

	t       T
	options PostgresOptions
}

// ShutdownMode is one of pg_ctl's ways to stop a server.
type ShutdownMode syscall.Signal

// The shutdown modes. Immediate is a crash: the next start runs recovery.
const (
	Smart     = ShutdownMode(syscall.SIGTERM)
	Fast      = ShutdownMode(syscall.SIGINT)
	Immediate = ShutdownMode(syscall.SIGQUIT)
)

var sharedPostgres shared[*Postgres]

// SharedPostgres returns the process's common server, on which to call NewDatabase. Do not stop or reconfigure it,
// nor keep a writing transaction open on it for long: the creation of everyone's slots waits for that.
func SharedPostgres(t T) *Postgres {
	t.Helper()
	return sharedPostgres.get(t, func(t T) *Postgres { return StartPostgres(t, PostgresOptions{}) })
}

// StartPostgres starts a new server.
func StartPostgres(t T, options PostgresOptions) *Postgres {
	t.Helper()
	pg := InitPostgres(t, options)
	pg.Start()
	return pg
}

// InitPostgres prepares a new server without starting it.
func InitPostgres(t T, options PostgresOptions) *Postgres {
	t.Helper()
	pg := newPostgres(t, options)
	if options.Initdb {
		pg.initdb(pg.DataDir, options.InitdbArgs...)
	} else {
		Output(t, exec.Command("cp", "-Rp", pg.initTemplate(), pg.DataDir))
	}
	pg.configure()
	return pg
}

func newPostgres(t T, options PostgresOptions) *Postgres {
	t.Helper()
	if options.Version == 0 {
		options.Version = PostgresVersion(t)
	}
	pg := &Postgres{t: t, options: options, Version: options.Version, Port: FreePort(t), Dir: TempDir(t)}
	pg.Addr, pg.BinDir, pg.DataDir = loopback(pg.Port), PostgresBinDir(t, pg.Version), filepath.Join(pg.Dir, "data")
	GiveToPostgres(t, pg.Dir)
	return pg
}

func (pg *Postgres) configure() {
	settings := map[string]string{
		"listen_addresses":        "127.0.0.1",
		"port":                    strconv.Itoa(pg.Port),
		"unix_socket_directories": pg.Dir,
		"wal_level":               "logical",
		"max_connections":         "200",
		"max_wal_senders":         "50",
		"max_replication_slots":   "50",
		"timezone":                "UTC",
		"fsync":                   strconv.FormatBool(pg.options.Durable),
	}
	maps.Copy(settings, pg.options.Settings)
	var conf strings.Builder
	for name, value := range settings {
		fmt.Fprintf(&conf, "%s = '%s'\n", name, strings.ReplaceAll(value, "'", "''"))
	}
	pg.WriteFile("postgresql.conf", conf.String())
	pg.WriteFile("pg_hba.conf", strings.Join(pg.options.HBA, "\n")+`
local all all trust
local replication all trust
host all all 127.0.0.1/32 trust
host replication all 127.0.0.1/32 trust
`)
}

// WriteFile writes a file in the data directory that only the server's user can read, as a TLS key must be.
func (pg *Postgres) WriteFile(name, content string) {
	pg.t.Helper()
	path := filepath.Join(pg.DataDir, name)
	require.NoError(pg.t, os.WriteFile(path, []byte(content), 0o600))
	GiveToPostgres(pg.t, path)
}

// Command prepares one of the server's programs, such as psql or pg_upgrade, to run as the server's user in Dir,
// with the PG* variables pointing at the server.
func (pg *Postgres) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(pg.BinDir, program), args...)
	cmd.Dir = pg.Dir
	cmd.Env = append(cleanEnviron(), "LC_ALL=C", "HOME="+pg.Dir, "PGHOST=127.0.0.1", "PGPORT="+strconv.Itoa(pg.Port), "PGUSER=postgres")
	cmd.Env = append(cmd.Env, pg.LibraryPath()...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: postgresOwner(pg.t)}
	return cmd
}

// URL returns the superuser's URL for a database.
func (pg *Postgres) URL(database string) string { return PostgresURL("postgres", pg.Addr, database) }

// PostgresURL returns a URL without TLS. The user may be name:password, and addr a proxy's or a list.
func PostgresURL(user, addr, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", user, addr, database)
}

// Start starts a stopped server on its old port, and waits until it accepts connections.
func (pg *Postgres) Start() {
	pg.t.Helper()
	pg.Process = startProcess(pg.t, pg.Command("postgres", "-D", pg.DataDir), syscall.Signal(Immediate))
	pg.Process.Eventually("PostgreSQL accepts connections", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), Timeout)
		defer cancel()
		conn, err := pgconn.Connect(ctx, fmt.Sprintf("host=%s port=%d user=postgres dbname=postgres", pg.Dir, pg.Port))
		return err == nil && conn.Close(ctx) == nil
	})
}

// Stop shuts the server down and waits until it is gone. A smart shutdown waits for a Database's idle connections.
func (pg *Postgres) Stop(mode ShutdownMode) {
	pg.t.Helper()
	pg.Process.Signal(syscall.Signal(mode))
	pg.Process.Wait()
}

// Restart is Stop and then Start.
func (pg *Postgres) Restart(mode ShutdownMode) {
	pg.t.Helper()
	pg.Stop(mode)
	pg.Start()
}

// StartStandby starts a physical standby on a new physical slot. It has the primary's options and these further
// settings, and what sync_replication_slots needs. The slot's name is also its application_name.
func (pg *Postgres) StartStandby(t T, slot string, settings map[string]string) *Postgres {
	t.Helper()
	options := pg.options
	options.Settings = map[string]string{}
	maps.Copy(options.Settings, pg.options.Settings)
	maps.Copy(options.Settings, map[string]string{
		"primary_conninfo":     fmt.Sprintf("host=127.0.0.1 port=%d user=postgres dbname=postgres application_name=%s", pg.Port, slot),
		"primary_slot_name":    slot,
		"hot_standby_feedback": "on",
	})
	maps.Copy(options.Settings, settings)
	standby := newPostgres(t, options)
	Output(t, pg.Command("pg_basebackup", "--pgdata", standby.DataDir, "--checkpoint=fast", "--no-sync", "--create-slot", "--slot", slot))
	standby.configure()
	standby.WriteFile("standby.signal", "")
	standby.Start()
	return standby
}

// Promote makes a standby a primary, and waits until it accepts writes.
func (pg *Postgres) Promote() {
	pg.t.Helper()
	Output(pg.t, pg.Command("pg_ctl", "promote", "--wait", "--pgdata", pg.DataDir))
}
