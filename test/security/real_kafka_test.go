//go:build full

package security_test

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"software.sslmate.com/src/go-pkcs12"

	"cdc-relay/test/rig"
)

// startSecuredKafka starts one broker with a listener for each way to log in. The user relay may do anything.
func startSecuredKafka(t *testing.T, p pki) *rig.Kafka {
	const modules = "org.apache.kafka.common.security."
	broker := p.authority.Issue(t, "127.0.0.1")
	scram := modules + "scram.ScramLoginModule required;"
	plain := fmt.Sprintf(`%splain.PlainLoginModule required user_relay="%s" user_least="%[2]s";`, modules, password)
	kafka := rig.StartKafka(t, rig.KafkaOptions{
		Kind:      rig.RealKafka,
		Listeners: map[string]string{"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"},
		Properties: map[string]string{
			"ssl.keystore.type": "PEM", "ssl.keystore.key": broker.KeyPEM, "ssl.keystore.certificate.chain": broker.CertPEM,
			"ssl.truststore.type": "PEM", "ssl.truststore.certificates": p.authority.CertPEM,
			"listener.name.mutual.ssl.client.auth": "required",

			"listener.name.sasl.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			"listener.name.sasl.plain.sasl.jaas.config":         plain,
			"listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
			"listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
			"listener.name.sasl.oauthbearer.sasl.jaas.config": modules +
				`oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";`,
			"listener.name.sasl.oauthbearer.connections.max.reauth.ms": "60000",
			"listener.name.clear.sasl.enabled.mechanisms":              "PLAIN",
			"listener.name.clear.plain.sasl.jaas.config":               plain,

			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":           "User:ANONYMOUS;User:relay;User:CN=relay",
		},
	})
	altered, err := kafka.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "relay", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}})
	require.NoError(t, errors.Join(err, altered.Error()))
	altered, err = kafka.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "relay", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	require.NoError(t, errors.Join(err, altered.Error()))
	rig.Eventually(t, "the broker knows both credentials", func() bool {
		described, err := kafka.Admin.DescribeUserSCRAMs(t.Context(), "relay")
		return err == nil && len(described["relay"].CredInfos) == 2
	})
	return kafka
}

// startIssuer serves the unsigned tokens that Kafka's default validator takes, and returns its flag.
func startIssuer(t *testing.T, p pki, lifetime time.Duration) []string {
	issuer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		client, secret, _ := r.BasicAuth()
		if secret != url.QueryEscape(password) {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, r.FormValue("client_secret"))
			return
		}
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"sub": %q, "scope": %q, "exp": %d}`, client, r.FormValue("scope"), time.Now().Add(lifetime).Unix()+1)
		fmt.Fprintf(w, `{"access_token": "%s.%s.", "expires_in": %.0f}`, encode([]byte(`{"alg": "none"}`)), encode(claims), lifetime.Seconds())
	}))
	issuer.TLS = p.authority.Issue(t, "127.0.0.1").ServerTLS(nil)
	issuer.StartTLS()
	t.Cleanup(issuer.Close)
	return []string{"--kafka-oauth-url", issuer.URL}
}

func TestFullOnSecuredKafka(t *testing.T) {
	t.Parallel()
	trusted, foreign := newPKI(t, "relay"), newPKI(t, "relay")
	kafka := startSecuredKafka(t, trusted)
	ca, foreignCA := []string{"--kafka-ca", trusted.ca}, []string{"--kafka-ca", foreign.ca}
	scope := []string{"--kafka-oauth-scope", "kafka"}
	run := func(name, listener string, test func(*testing.T, *rig.Env)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnvOn(t, rig.SharedPostgres(t), kafka)
			env.Brokers = kafka.Listener(listener)
			test(t, env)
		})
	}
	relays := func(name, listener string, flags ...[]string) {
		run(name, listener, func(t *testing.T, env *rig.Env) { requireRelays(t, env, slices.Concat(flags...)...) })
	}
	refused := func(name, listener, reason string, flags ...[]string) {
		run(name, listener, func(t *testing.T, env *rig.Env) { requireRefused(t, env, reason, slices.Concat(flags...)...) })
	}

	relays("TLS", "TLS", ca)
	refused("untrusted broker", "TLS", "unknown authority", foreignCA)
	refused("untrusted broker of any name", "TLS", "unknown authority", foreignCA, []string{"--kafka-any-hostname"})
	refused("missing authority", "TLS", "kafka-ca: open", []string{"--kafka-ca", trusted.ca + ".absent"})
	relays("client certificate", "MUTUAL", ca, []string{"--kafka-cert", trusted.cert, "--kafka-key", trusted.key})
	run("untrusted client", "MUTUAL", func(t *testing.T, env *rig.Env) {
		requireKeepsTrying(t, env, "reach Kafka", "--kafka-ca", trusted.ca, "--kafka-cert", foreign.cert, "--kafka-key", foreign.key)
	})
	for _, format := range []string{"JKS", "PKCS12"} {
		run("keytool's "+format, "MUTUAL", func(t *testing.T, env *rig.Env) { requireRelays(t, env, javaStores(t, trusted, format)...) })
	}

	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"} {
		var more []string
		refusal := "SASL Authentication failed"
		if mechanism == "OAUTHBEARER" {
			more, refusal = slices.Concat(startIssuer(t, trusted, time.Hour), scope), "invalid_client"
		}
		relays(mechanism, "SASL", ca, login(t, mechanism, "relay", password), more)
		refused(mechanism+" with a wrong password", "SASL", refusal, ca, login(t, mechanism, "relay", wrongPassword), more)
		refused(mechanism+" with an untrusted server", "SASL", "unknown authority", foreignCA, login(t, mechanism, "relay", password), more)
	}
	oauth := slices.Concat(ca, login(t, "OAUTHBEARER", "relay", password))
	refused("a token that the broker refuses", "SASL", "invalid credentials with SASL mechanism OAUTHBEARER",
		oauth, startIssuer(t, trusted, time.Hour), []string{"--kafka-oauth-scope", "other"})
	run("tokens that expire", "SASL", func(t *testing.T, env *rig.Env) {
		const lifetime = 3 * time.Second
		env.StartStreaming(slices.Concat(oauth, scope, startIssuer(t, trusted, lifetime))...)
		var ids []string
		for end := time.Now().Add(2 * lifetime); time.Now().Before(end); {
			ids = append(ids, env.Insert("key", "{}"))
			env.WaitConfirmed()
		}
		require.Equal(t, ids, rig.IDs(kafka.Records(t, env.Topic)))
	})
	run("check with a wrong password", "SASL", func(t *testing.T, env *rig.Env) {
		require.Contains(t, env.Run(slices.Concat([]string{"check"}, ca, login(t, "PLAIN", "relay", wrongPassword))...).Output, "Check --kafka-user")
	})
	relays("SASL_PLAINTEXT", "CLEAR", login(t, "PLAIN", "relay", password), []string{"--kafka-plaintext"})
	run("no password in the clear unless asked", "CLEAR", func(t *testing.T, env *rig.Env) {
		requireKeepsTrying(t, env, "reach Kafka", login(t, "PLAIN", "relay", password)...)
	})

	run("check beside a relay in transactions", "TLS", func(t *testing.T, env *rig.Env) {
		flags := append([]string{"--exactly-once"}, ca...)
		relay := env.StartStreaming(flags...)
		ids := []string{env.Insert("key", "{}")}
		result := env.Run(slices.Concat([]string{"check", "--transaction-timeout", "1h"}, flags)...)
		require.Equal(t, 1, result.Code, result.Output)
		require.Contains(t, result.Output, "the broker allows transactions of at most 15m0s")
		require.Contains(t, env.Run(append([]string{"check"}, flags...)...).Output, "the broker's settings fit")
		ids = append(ids, env.Insert("key", "{}"))
		require.Equal(t, ids, rig.IDs(kafka.WaitRecords(t, 2, env.Topic)))
		require.NotContains(t, relay.Logs(), "retrying", "check has fenced the relay")
	})
	run("documented ACLs", "SASL", func(t *testing.T, env *rig.Env) {
		testDocumentedACLs(t, env, slices.Concat(ca, login(t, "PLAIN", "least", password)))
	})
}

// testDocumentedACLs adds each ACL only when the docs say that it is needed.
func testDocumentedACLs(t *testing.T, env *rig.Env, flags []string) {
	useDocumentedGrants(t, env, "only for cleanup")
	env.Kafka.CreateTopic(t, env.Topic, 1, nil)
	var ids []string
	relayOne := func(more ...string) {
		relay := env.StartStreaming(slices.Concat(flags, more)...)
		ids = append(ids, env.Insert("key", "{}"))
		require.Equal(t, ids, rig.IDs(env.Kafka.WaitRecords(t, len(ids), env.Topic)))
		require.Zero(t, relay.Stop())
		require.NotContains(t, relay.Logs(), "running without")
	}
	verb := func(code int, text string, args ...string) {
		result := env.Run(slices.Concat(args, flags)...)
		require.Equal(t, code, result.Code, result.Output)
		require.Contains(t, result.Output, text)
	}
	requireRefused(t, env, "grant", flags...)
	verb(1, "--topic "+env.Topic+" --operation Write", "check", "--topic", env.Topic)
	verb(1, "--topic cdc-relay.checkpoint."+env.Name+" --operation Create --operation Read --operation Write", "check")
	allow(t, env, "always")
	verb(0, env.Topic+" can be written", "check", "--topic", env.Topic)
	relayOne()

	verb(1, "transactional id cdc-relay."+env.Name+".", "run", "--exactly-once")
	verb(1, "--transactional-id cdc-relay."+env.Name+".", "check", "--exactly-once")
	allow(t, env, "with `--exactly-once`")
	verb(0, "the relay may use transactions", "check", "--exactly-once")
	relayOne("--exactly-once")

	verb(1, "--operation Create", "check", "--topic", env.Topic+".by-broker")
	allow(t, env, "if topics are created on demand")
	ids, env.Topic = nil, env.Topic+".by-broker"
	relayOne("--topic", env.Topic)
	ids, env.Topic = nil, env.Topic+".by-relay"
	relayOne("--topic", env.Topic, "--topic-partitions", "2")

	allow(t, env, "for `teardown`")
	verb(0, "deleted the checkpoint", "teardown")
}

func allow(t *testing.T, env *rig.Env, when string) {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, row := range documented(t, "\\| (\\w+) \\| `(.+)` \\| (\\w+) \\| (.+) \\| "+when+" \\|") {
		for operation := range strings.SplitSeq(row[4], ", ") {
			acl := kmsg.CreateACLsRequestCreation{
				ResourceName: strings.ReplaceAll(row[2], "NAME", env.Name), Principal: "User:least", Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow,
			}
			require.NoError(t, errors.Join(acl.ResourceType.UnmarshalText([]byte(row[1])),
				acl.ResourcePatternType.UnmarshalText([]byte(row[3])), acl.Operation.UnmarshalText([]byte(operation))))
			request.Creations = append(request.Creations, acl)
		}
	}
	count := func() int {
		all := kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow().AllowHosts().Operations(kadm.OpAny)
		described, err := env.Kafka.Admin.DescribeACLs(t.Context(), all)
		require.NoError(t, err)
		return len(described[0].Described)
	}
	want := count() + len(request.Creations)
	_, err := request.RequestWith(t.Context(), env.Kafka.Client(t))
	require.NoError(t, err)
	rig.Eventually(t, "the broker has the ACLs", func() bool { return count() == want })
}

// javaStores returns the flags for a key store and a trust store as Java's own tool writes them.
func javaStores(t *testing.T, p pki, format string) []string {
	dir, secret := t.TempDir(), telltale+"-store"
	client := p.authority.Issue(t, "relay")
	source, err := pkcs12.Modern.Encode(client.Key, client.Certificate, []*x509.Certificate{p.authority.Certificate}, secret)
	require.NoError(t, err)
	keys, trust := filepath.Join(dir, "keystore"), filepath.Join(dir, "truststore")
	rig.Output(t, exec.Command("keytool", "-importkeystore", "-srckeystore", rig.WriteFile(t, "source.p12", string(source)), "-srcstorepass", secret,
		"-destkeystore", keys, "-deststoretype", format, "-deststorepass", secret))
	rig.Output(t, exec.Command("keytool", "-importcert", "-noprompt", "-file", p.ca, "-keystore", trust, "-storetype", format, "-storepass", secret))
	return []string{"--kafka-ca", trust, "--kafka-ca-password", secret, "--kafka-cert", keys, "--kafka-key-password", secret}
}
