package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSecurityAndCleanupMistakes(t *testing.T) {
	const login = "kafka-user: u\nkafka-password: hunter2\n"
	for file, want := range map[string]string{
		login:                               "kafka-sasl: is missing",
		"kafka-sasl: plain\nkafka-user: u":  "needs kafka-password-file",
		"kafka-sasl: SCRAM-SHA512":          "the nearest is SCRAM-SHA-512",
		login + "kafka-sasl: oauthbearer":   "kafka-oauth-url: must be",
		"kafka-key: relay.key":              "kafka-cert: is missing",
		"kafka-plaintext: on\nkafka-ca: ca": "contradicts",
		"cleanup-partitions: true":          "cleanup-after: is missing",
		"cleanup-after: 1h\nconnect: {}":    "cleanup-table: is needed",
		"cleanup-unproven-before: tomorrow": "is not a date",
		login + "kafka-sasl: oauthbearer\nkafka-oauth-url: https://u:hunter2@issuer.example": "no credentials in it",
	} {
		_, _, mistakes := Load(Sources{File: writeFile(t, file)})
		require.ErrorContains(t, mistakes, want)
		require.NotContains(t, mistakes.Error(), "hunter2")
	}
}

func TestPrintedConfigHasNoKeyAndLoadsAgain(t *testing.T) {
	cfg := mustLoad(t, Sources{File: writeFile(t, `
kafka-cert: relay.pem
kafka-key: "-----BEGIN PRIVATE KEY----- hunter2 -----END PRIVATE KEY-----"
kafka-key-password: hunter2
cleanup-after: 72h
cleanup-unproven-before: 2026-05-31`)})
	var printed strings.Builder
	require.NoError(t, cfg.Print(&printed))
	require.NotContains(t, printed.String(), "hunter2")
	again := mustLoad(t, Sources{File: writeFile(t, printed.String())})
	require.Equal(t, cfg.Cleanup, again.Cleanup)
	require.Equal(t, Security{KafkaCert: "relay.pem"}, again.Security)
}

func TestSecretFiles(t *testing.T) {
	for _, content := range []string{"pass word", "pass word\n", "\uFEFFpass word\r\n\r\n"} {
		secret, err := Security{KafkaPassword: "other", KafkaPasswordFile: writeFile(t, content)}.ReadKafkaPassword()
		require.NoError(t, err)
		require.Equal(t, "pass word", secret)
	}
	for _, content := range []string{"", "\n", "user\nhunter2\n", "\xff\xfep\x00w\x00"} {
		_, err := Security{PostgresPasswordFile: writeFile(t, content)}.ReadPostgresPassword()
		require.ErrorContains(t, err, "must hold the secret alone")
	}
}
