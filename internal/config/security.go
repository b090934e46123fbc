package config

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Security holds the settings for TLS and authentication. PostgreSQL's other ones are part of its URL.
type Security struct {
	PostgresPasswordFile string `yaml:"postgres-password-file,omitempty" section:"Security" placeholder:"FILE" help:"File with PostgreSQL's password, which wins over any other."`

	KafkaTLS             bool      `yaml:"kafka-tls,omitempty" help:"Use TLS to Kafka. The certificate and SASL settings imply it."`
	KafkaPlaintext       bool      `yaml:"kafka-plaintext,omitempty" help:"Use SASL without TLS, for a SASL_PLAINTEXT listener."`
	KafkaCA              FileOrPEM `yaml:"kafka-ca,omitempty" placeholder:"FILE" help:"Authorities that sign the brokers' certificates: a PEM, PKCS12 or JKS file, or PEM text. Default: the system's."`
	KafkaCAPassword      string    `yaml:"kafka-ca-password,omitempty" secret:"" placeholder:"SECRET" help:"Password of a PKCS12 file in kafka-ca."`
	KafkaAnyHostname     bool      `yaml:"kafka-any-hostname,omitempty" help:"Accept a trusted certificate that does not name the broker's host."`
	KafkaCert            FileOrPEM `yaml:"kafka-cert,omitempty" placeholder:"FILE" help:"Client certificate: a PEM, PKCS12 or JKS file, or PEM text."`
	KafkaKey             FileOrPEM `yaml:"kafka-key,omitempty" placeholder:"FILE" help:"Its private key: a PEM file or PEM text. Default: the key in kafka-cert."`
	KafkaKeyPassword     string    `yaml:"kafka-key-password,omitempty" secret:"" placeholder:"SECRET" help:"Password of that key."`
	KafkaKeyPasswordFile string    `yaml:"kafka-key-password-file,omitempty" placeholder:"FILE" help:"File that wins over kafka-key-password."`

	KafkaSASL           string   `yaml:"kafka-sasl,omitempty" enum:",PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER" placeholder:"MECHANISM" help:"SASL mechanism: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER."`
	KafkaUser           string   `yaml:"kafka-user,omitempty" help:"SASL user, or OAuth client id."`
	KafkaPassword       string   `yaml:"kafka-password,omitempty" secret:"" placeholder:"SECRET" help:"SASL password, or OAuth client secret."`
	KafkaPasswordFile   string   `yaml:"kafka-password-file,omitempty" placeholder:"FILE" help:"File that wins over kafka-password."`
	KafkaOAuthURL       string   `yaml:"kafka-oauth-url,omitempty" placeholder:"URL" help:"Token endpoint for OAuth's client credentials grant."`
	KafkaOAuthScope     string   `yaml:"kafka-oauth-scope,omitempty" placeholder:"SCOPES" help:"Scopes to ask for, separated by spaces."`
	KafkaOAuthExtension []string `yaml:"kafka-oauth-extension,omitempty" sep:"none" placeholder:"NAME=VALUE" help:"SASL extension to send with the token, such as logicalCluster=abc. Repeatable."`
}

// FileOrPEM is a file's path, or PEM text in its place.
type FileOrPEM string

// IsText reports whether f is PEM text.
func (f FileOrPEM) IsText() bool { return strings.Contains(string(f), "-----") }

// MarshalYAML leaves out text that holds a private key.
func (f FileOrPEM) MarshalYAML() (any, error) {
	if f.IsText() && strings.Contains(string(f), "PRIVATE KEY") {
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, LineComment: "The private key is left out. Name a file that holds it."}, nil
	}
	return string(f), nil
}

// UsesKafkaTLS reports whether connections to the brokers are encrypted.
func (s Security) UsesKafkaTLS() bool {
	return s.KafkaTLS || s.KafkaCA != "" || s.KafkaCert != "" || s.KafkaAnyHostname || s.KafkaSASL != "" && !s.KafkaPlaintext
}

// ReadPostgresPassword returns the content of the password file, or nothing if none is set.
func (s Security) ReadPostgresPassword() (string, error) {
	return readSecret("postgres-password-file", s.PostgresPasswordFile, "")
}

// ReadKafkaPassword returns the current SASL password or client secret.
func (s Security) ReadKafkaPassword() (string, error) {
	return readSecret("kafka-password-file", s.KafkaPasswordFile, s.KafkaPassword)
}

// ReadKafkaKeyPassword returns the current password of the private key.
func (s Security) ReadKafkaKeyPassword() (string, error) {
	return readSecret("kafka-key-password-file", s.KafkaKeyPasswordFile, s.KafkaKeyPassword)
}

// readSecret drops what editors add: a byte order mark and line ends. Spaces may be part of a password.
func readSecret(setting, path, otherwise string) (string, error) {
	if path == "" {
		return otherwise, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	secret := strings.Trim(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n")
	if secret == "" || strings.ContainsAny(secret, "\n\x00") {
		return "", fmt.Errorf("%s: %s must hold the secret alone, as one line of UTF-8", setting, path)
	}
	return secret, nil
}

// As RFC 7628 has it.
var saslExtension = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

func (s Security) validate(mistakes *Mistakes) {
	hasPassword := s.KafkaPassword != "" || s.KafkaPasswordFile != ""
	oauth := s.KafkaSASL == "OAUTHBEARER"
	for _, rule := range []struct {
		broken           bool
		setting, message string
	}{
		{s.KafkaPlaintext && s.UsesKafkaTLS(), "kafka-plaintext", "contradicts kafka-tls, kafka-ca, kafka-cert and kafka-any-hostname"},
		{s.KafkaCA == "" && s.KafkaCAPassword != "", "kafka-ca-password", "needs kafka-ca"},
		{s.KafkaCert == "" && (s.KafkaKey != "" || s.KafkaKeyPassword != "" || s.KafkaKeyPasswordFile != ""), "kafka-cert", "is missing beside its key or the key's password"},
		{s.KafkaSASL == "" && (s.KafkaUser != "" || hasPassword), "kafka-sasl", "is missing beside the user or password; choose PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"},
		{s.KafkaSASL != "" && s.KafkaUser == "", "kafka-sasl", "needs kafka-user"},
		{s.KafkaSASL != "" && !hasPassword, "kafka-sasl", "needs kafka-password-file or kafka-password"},
		{oauth && !isTokenURL(s.KafkaOAuthURL), "kafka-oauth-url", "must be the token endpoint's https:// or http:// address, with no credentials in it"},
		{!oauth && (s.KafkaOAuthURL != "" || s.KafkaOAuthScope != "" || len(s.KafkaOAuthExtension) > 0), "kafka-sasl", "must be OAUTHBEARER beside the kafka-oauth settings"},
	} {
		if rule.broken {
			mistakes.Addf(rule.setting, "%s", rule.message)
		}
	}
	for _, extension := range s.KafkaOAuthExtension {
		if !saslExtension.MatchString(extension) {
			mistakes.Addf("kafka-oauth-extension", "%q is not NAME=VALUE with a name of letters", extension)
		}
	}
}

func isTokenURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Host != "" && parsed.User == nil
}
