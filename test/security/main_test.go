// Package security_test runs the relay against servers that ask for certificates, passwords and rights.
package security_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// Every secret in these tests holds this word, which no output may.
const (
	telltale      = "hunter2"
	password      = telltale + " p@ss/w=rd,é"
	wrongPassword = telltale + "-wrong"
)

// pki is an authority, and the files of a client that it has signed.
type pki struct {
	authority     *rig.Identity
	ca, cert, key string
}

func newPKI(t *testing.T, user string) pki {
	authority := rig.NewAuthority(t)
	client := authority.Issue(t, user)
	return pki{
		authority, rig.WriteFile(t, "ca.pem", authority.CertPEM),
		rig.WriteFile(t, "relay.pem", client.CertPEM), rig.WriteFile(t, "relay.key", client.KeyPEM),
	}
}

func login(t *testing.T, mechanism, user, secret string) []string {
	return []string{"--kafka-sasl", mechanism, "--kafka-user", user, "--kafka-password-file", rig.WriteFile(t, "password", secret+"\n")}
}

func requireNoSecret(t *testing.T, output string) {
	t.Helper()
	require.NotContains(t, output, telltale)
	require.NotContains(t, output, "PRIVATE KEY")
}

func requireDiscreet(t *testing.T, relay *rig.Relay) {
	t.Helper()
	for _, path := range []string{"/", "/status", "/metrics", "/healthz", "/readyz"} {
		status, body := relay.Get(path)
		require.NotZero(t, status, body)
		requireNoSecret(t, body)
	}
	requireNoSecret(t, relay.Logs())
}

// requireRelays publishes one event.
func requireRelays(t *testing.T, env *rig.Env, flags ...string) {
	t.Helper()
	relay := env.StartStreaming(append([]string{"--log-level", "debug"}, flags...)...)
	id := env.Insert("key", "{}")
	require.Equal(t, []string{id}, rig.IDs(env.Kafka.WaitRecords(t, 1, env.Topic)))
	requireDiscreet(t, relay)
	require.Zero(t, relay.Stop())
}

// requireRefused expects a relay that ends at once with the reason, having changed nothing.
func requireRefused(t *testing.T, env *rig.Env, reason string, flags ...string) {
	t.Helper()
	result := env.Run(append([]string{"run", "--log-level", "debug"}, flags...)...)
	require.Equal(t, 1, result.Code, result.Output)
	require.Contains(t, result.Output, reason)
	requireNoSecret(t, result.Output)
	require.Zero(t, env.DB.ConfirmedLSN(env.Name))
}

// requireKeepsTrying is for failures that cannot be told from an outage.
func requireKeepsTrying(t *testing.T, env *rig.Env, reason string, flags ...string) {
	t.Helper()
	relay := env.Start(flags...)
	relay.WaitLog("retrying", reason)
	requireDiscreet(t, relay)
	require.Zero(t, env.DB.ConfirmedLSN(env.Name))
}

func documented(t *testing.T, pattern string) [][]string {
	page, err := os.ReadFile(rig.RepoPath(t, "docs", "security.md"))
	require.NoError(t, err)
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, matches)
	return matches
}

// useDocumentedGrants gives the relay a role with the statements of the docs, apart from lines that hold a word.
func useDocumentedGrants(t *testing.T, env *rig.Env, without string) {
	lines := slices.DeleteFunc(strings.Split(documented(t, "(?s)```sql\n(.*?)```")[0][1], "\n"), func(line string) bool {
		return without != "" && strings.Contains(line, without)
	})
	env.DB.Exec("REVOKE ALL ON SCHEMA public FROM PUBLIC; GRANT USAGE ON SCHEMA public TO PUBLIC")
	env.DB.Exec(regexp.MustCompile(`\brelay\b`).ReplaceAllString(strings.Join(lines, "\n"), env.Name))
	env.PostgresURL = rig.PostgresURL(env.Name, env.DB.Server.Addr, env.DB.Name)
}
