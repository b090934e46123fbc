package security_test

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"cdc-relay/test/rig"
)

func startSecuredFake(t *testing.T, p pki) *rig.Kafka {
	client := p.authority.Issue(t, "rig").ServerTLS(nil)
	client.RootCAs = p.authority.Pool()
	return rig.StartKafka(t, rig.KafkaOptions{
		Kind: rig.FakeKafka,
		Fake: []kfake.Opt{
			kfake.TLS(p.authority.Issue(t, "127.0.0.1").ServerTLS(p.authority)),
			kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "relay", password),
		},
		ClientOptions: []kgo.Opt{
			kgo.SASL(scram.Auth{User: "relay", Pass: password}.AsSha512Mechanism()),
			kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
				return (&tls.Dialer{Config: client}).DialContext(ctx, network, addr)
			}),
		},
	})
}

func TestKafkaFilesAreReadAtEachConnection(t *testing.T) {
	t.Parallel()
	p := newPKI(t, "relay")
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), startSecuredFake(t, p))
	flags := slices.Concat([]string{"--kafka-ca", p.ca, "--kafka-cert", p.cert, "--kafka-key", p.key}, login(t, "SCRAM-SHA-512", "relay", password))
	// The reason must come from the running session, not from the next one after a stall.
	relay := env.StartStreaming(append([]string{"--stall-timeout", "1h"}, flags...)...)

	var ids []string
	for _, spoil := range []struct{ file, content, reason string }{
		{flags[len(flags)-1], "", "kafka-password-file"},
		{p.ca, rig.NewAuthority(t).CertPEM, "unknown authority"},
		{p.key, rig.NewAuthority(t).KeyPEM, "does not match"},
	} {
		good, err := os.ReadFile(spoil.file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(spoil.file, []byte(spoil.content), 0o600))
		env.Kafka.Proxies[0].Cut()
		ids = append(ids, env.Insert("key", "{}"))
		relay.Eventually("/readyz gives the reason: "+spoil.reason, func() bool {
			_, body := relay.Get("/readyz")
			return strings.Contains(body, spoil.reason)
		})
		requireDiscreet(t, relay)
		require.NoError(t, os.WriteFile(spoil.file, good, 0o600))
		require.Equal(t, ids, rig.IDs(env.Kafka.WaitRecords(t, len(ids), env.Topic)))
	}
}

func TestNoVerbShowsASecret(t *testing.T) {
	t.Parallel()
	p := newPKI(t, "relay")
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), startSecuredFake(t, p))
	env.PostgresURL = rig.PostgresURL("postgres:"+telltale, env.DB.Server.Addr, env.DB.Name)
	key, err := os.ReadFile(p.key)
	require.NoError(t, err)
	for _, secret := range []string{wrongPassword, password} {
		env.Variables = []string{
			"CDC_RELAY_KAFKA_CA=" + p.ca, "CDC_RELAY_KAFKA_CERT=" + p.cert, "CDC_RELAY_KAFKA_KEY=" + string(key),
			"CDC_RELAY_KAFKA_SASL=scram-sha-512", "CDC_RELAY_KAFKA_USER=relay", "CDC_RELAY_KAFKA_PASSWORD=" + secret,
		}
		for _, verb := range []string{"config", "run --help", "check", "check --json", "setup", "status", "status --json", "dead-letters list", "teardown"} {
			result := env.Run(append(strings.Fields(verb), "--log-level", "debug")...)
			require.NotEqual(t, 2, result.Code, "%s: %s", verb, result.Output)
			requireNoSecret(t, result.Output)
		}
	}
}

func TestCheckNamesTheSettingAtFault(t *testing.T) {
	t.Parallel()
	p := newPKI(t, "relay")
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), startSecuredFake(t, p))
	for fix, flags := range map[string][]string{
		"SSL needs --kafka-tls":         nil,
		"Give --kafka-ca the authority": {"--kafka-tls"},
		"Correct the file":              {"--kafka-ca", p.key},
		"--kafka-any-hostname":          {"--kafka-ca", p.ca, "--kafka", strings.Replace(env.Brokers, "127.0.0.1", "localhost", 1)},
		"Name the outbox's database":    {"--postgres", env.DB.Server.URL("absent")},
		"Create the role":               {"--postgres", rig.PostgresURL("absent", env.DB.Server.Addr, env.DB.Name)},
	} {
		result := env.Run(append([]string{"check"}, flags...)...)
		require.Equal(t, 1, result.Code, result.Output)
		require.Contains(t, result.Output, fix)
	}
}
