package security_test

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestPostgresAuthentication(t *testing.T) {
	t.Parallel()
	trusted, foreign := newPKI(t, "by_certificate"), newPKI(t, "by_certificate")
	pg := rig.InitPostgres(t, rig.PostgresOptions{
		Settings: map[string]string{"ssl": "on", "ssl_ca_file": "ca.pem"},
		HBA: []string{
			"hostssl all by_certificate all cert",
			"hostssl all by_password,rotating all scram-sha-256",
			"host all by_certificate,by_password,rotating all reject",
		},
	})
	server := trusted.authority.Issue(t, "127.0.0.1")
	pg.WriteFile("server.crt", server.CertPEM)
	pg.WriteFile("server.key", server.KeyPEM)
	pg.WriteFile("ca.pem", trusted.authority.CertPEM)
	pg.Start()
	pg.Database(t, "postgres").Exec(fmt.Sprintf(`CREATE ROLE by_certificate LOGIN SUPERUSER;
		CREATE ROLE by_password LOGIN SUPERUSER PASSWORD '%s'; CREATE ROLE rotating LOGIN SUPERUSER PASSWORD '%[1]s'`, password))
	as := func(t *testing.T, user *url.Userinfo, ca string, parameters ...string) *rig.Env {
		t.Parallel()
		env := rig.NewEnvOn(t, pg, rig.SharedKafka(t))
		env.PostgresURL = fmt.Sprintf("postgres://%s@%s/%s?%s", user, pg.Addr, env.DB.Name,
			strings.Join(append(parameters, "sslmode=verify-full", "sslrootcert="+ca), "&"))
		return env
	}

	t.Run("client certificate", func(t *testing.T) {
		requireRelays(t, as(t, url.User("by_certificate"), trusted.ca, "sslcert="+trusted.cert, "sslkey="+trusted.key))
	})
	t.Run("untrusted client", func(t *testing.T) {
		requireRefused(t, as(t, url.User("by_certificate"), trusted.ca, "sslcert="+foreign.cert, "sslkey="+foreign.key), "certificate")
	})
	t.Run("untrusted server", func(t *testing.T) {
		requireRefused(t, as(t, url.UserPassword("by_password", password), foreign.ca), "unknown authority")
	})
	t.Run("password", func(t *testing.T) {
		requireRelays(t, as(t, url.UserPassword("by_password", password), trusted.ca))
	})
	t.Run("wrong password", func(t *testing.T) {
		requireRefused(t, as(t, url.UserPassword("by_password", wrongPassword), trusted.ca), "password authentication failed")
	})
	t.Run("missing password file", func(t *testing.T) {
		result := as(t, url.User("by_password"), trusted.ca).Run("run", "--postgres-password-file", t.TempDir()+"/absent")
		require.Equal(t, 2, result.Code)
		require.Contains(t, result.Output, "postgres-password-file: open")
	})
	t.Run("rotation", func(t *testing.T) {
		env, file := as(t, url.User("rotating"), trusted.ca), rig.WriteFile(t, "password", password+"\r\n")
		relay := env.StartStreaming("--postgres-password-file", file)
		env.DB.Exec("ALTER ROLE rotating PASSWORD '" + telltale + "-new'")
		env.DB.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'rotating'")
		relay.WaitLog("password authentication failed")
		requireDiscreet(t, relay)
		id := env.Insert("key", "{}")
		require.NoError(t, os.WriteFile(file, []byte(telltale+"-new"), 0o600))
		require.Equal(t, []string{id}, rig.IDs(env.Kafka.WaitRecords(t, 1, env.Topic)))
	})
}

func TestDocumentedGrantsSuffice(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	useDocumentedGrants(t, env, "")
	backfilled := env.Insert("key", "{}")
	relay := env.StartStreaming("--message-prefix", "outbox", "--heartbeat-interval", "100ms", "--cleanup-after", "100ms")
	ids := []string{backfilled, env.Insert("key", "{}"), env.Emit("key", "{}")}
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('no topic has spaces', 'key', '{}')")

	require.Equal(t, ids, rig.IDs(env.Kafka.WaitRecords(t, len(ids), env.Topic)))
	relay.Eventually("the outbox is cleaned up", func() bool { return rig.Value[int](env.DB, "SELECT count(*) FROM outbox") == 0 })
	require.Equal(t, 1, rig.Value[int](env.DB, "SELECT count(*) FROM cdc_relay.dead_letters"))
	relay.WaitMetric("cdc_relay_slot_retained_wal_bytes", func(float64) bool { return true })
	require.NotRegexp(t, "permission denied|running without|retrying", relay.Logs())
}

func TestCleanupWithoutItsGrantLeavesEventsFlowing(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	useDocumentedGrants(t, env, "only for cleanup")
	relay := env.StartStreaming("--cleanup-after", "100ms")
	first := env.Insert("key", "{}")
	relay.WaitLog("cleanup failed", "needs SELECT and DELETE")
	require.Equal(t, []string{first, env.Insert("key", "{}")}, rig.IDs(env.Kafka.WaitRecords(t, 2, env.Topic)))
}
