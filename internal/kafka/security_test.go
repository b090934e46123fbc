package kafka

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"cdc-relay/internal/config"
	"cdc-relay/test/rig"
)

func savedAs[T string | []byte](t *testing.T, content T) config.FileOrPEM {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return config.FileOrPEM(path)
}

// handshake connects to a server as the broker 127.0.0.1, and returns the first error of either side.
func handshake(t *testing.T, s config.Security, server *tls.Config) error {
	conf := sarama.NewConfig()
	if err := secure(t.Context(), conf, s); err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	require.NoError(t, err)
	defer listener.Close()
	go func(listener net.Listener) {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write([]byte{0})
			_ = conn.Close()
		}
	}(listener)
	conn, err := tls.Dial("tcp", listener.Addr().String(), conf.Net.TLS.Config)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1))
	return err
}

func TestCertificateFormats(t *testing.T) {
	const password = "key password"
	authority := rig.NewAuthority(t)
	client, server := authority.Issue(t, "relay"), authority.Issue(t, "127.0.0.1").ServerTLS(authority)
	ca, cert := savedAs(t, authority.CertPEM), savedAs(t, client.CertPEM)

	encrypted, err := pkcs8.MarshalPrivateKey(client.Key, []byte(password), nil)
	require.NoError(t, err)
	encryptedKey := savedAs(t, pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: encrypted}))
	p12, err := pkcs12.Modern.Encode(client.Key, client.Certificate, nil, password)
	require.NoError(t, err)
	trustP12, err := pkcs12.Modern.EncodeTrustStoreEntries([]pkcs12.TrustStoreEntry{{Cert: authority.Certificate, FriendlyName: "ca"}}, "changeit")
	require.NoError(t, err)
	store, jks := keystore.New(), new(bytes.Buffer)
	key, _ := pem.Decode([]byte(client.KeyPEM))
	require.NoError(t, store.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{
		Certificate: keystore.Certificate{Type: "X509", Content: authority.Certificate.Raw},
	}))
	require.NoError(t, store.SetPrivateKeyEntry("relay", keystore.PrivateKeyEntry{
		PrivateKey: key.Bytes, CertificateChain: []keystore.Certificate{{Type: "X509", Content: client.Certificate.Raw}},
	}, []byte(password)))
	require.NoError(t, store.Store(jks, []byte("store password")))
	oneLine := func(text string) config.FileOrPEM { return config.FileOrPEM(strings.ReplaceAll(text, "\n", " ")) }
	windows := func(text string) config.FileOrPEM {
		return savedAs(t, "\uFEFF"+strings.ReplaceAll(text, "\n", " \r\n"))
	}

	for name, c := range map[string]struct {
		config.Security
		failure string
	}{
		"PEM files":     {Security: config.Security{KafkaCA: ca, KafkaCert: cert, KafkaKey: savedAs(t, client.KeyPEM)}},
		"from Windows":  {Security: config.Security{KafkaCA: windows(authority.CertPEM), KafkaCert: windows(client.KeyPEM + client.CertPEM)}},
		"one-line text": {Security: config.Security{KafkaCA: oneLine(authority.CertPEM), KafkaCert: oneLine(client.CertPEM), KafkaKey: oneLine(client.KeyPEM)}},
		"encrypted key": {Security: config.Security{KafkaCA: ca, KafkaCert: cert, KafkaKey: encryptedKey, KafkaKeyPasswordFile: string(windows(password))}},
		"PKCS12":        {Security: config.Security{KafkaCA: savedAs(t, trustP12), KafkaCAPassword: "changeit", KafkaCert: savedAs(t, p12), KafkaKeyPassword: password}},
		"JKS":           {Security: config.Security{KafkaCA: savedAs(t, jks.Bytes()), KafkaCert: savedAs(t, jks.Bytes()), KafkaKeyPassword: password}},

		"wrong key password":    {config.Security{KafkaCert: cert, KafkaKey: encryptedKey, KafkaKeyPassword: "wrong"}, "kafka-key: decrypt"},
		"wrong PKCS12 password": {config.Security{KafkaCert: savedAs(t, p12), KafkaKeyPassword: "wrong"}, "password incorrect"},
		"wrong JKS password":    {config.Security{KafkaCert: savedAs(t, jks.Bytes()), KafkaKeyPassword: "wrong"}, "kafka-key-password"},
		"another's key":         {config.Security{KafkaCert: cert, KafkaKey: savedAs(t, authority.KeyPEM)}, "does not match"},
		"key as bare base64":    {config.Security{KafkaCert: cert, KafkaKey: "MIGHAgEAMBMG"}, "kafka-key: no such file"},
		"empty authority":       {config.Security{KafkaCA: savedAs(t, "")}, "kafka-ca: is not PEM, PKCS12 or JKS"},
		"key as authority":      {config.Security{KafkaCA: savedAs(t, client.KeyPEM)}, "kafka-ca: holds no certificate"},
		"truncated JKS":         {config.Security{KafkaCA: savedAs(t, jks.Bytes()[:40])}, "kafka-ca: "},
	} {
		t.Run(name, func(t *testing.T) {
			if err := handshake(t, c.Security, server); c.failure == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.failure)
			}
		})
	}
}

func TestBrokersAreVerified(t *testing.T) {
	authority := rig.NewAuthority(t)
	ca := config.FileOrPEM(authority.CertPEM)
	misnamed, untrusted := authority.Issue(t, "elsewhere").ServerTLS(nil), rig.NewAuthority(t).Issue(t, "127.0.0.1").ServerTLS(nil)

	require.ErrorContains(t, handshake(t, config.Security{KafkaCA: ca}, misnamed), "127.0.0.1")
	require.NoError(t, handshake(t, config.Security{KafkaCA: ca, KafkaAnyHostname: true}, misnamed))
	for _, s := range []config.Security{
		{KafkaTLS: true}, {KafkaCA: ca}, {KafkaAnyHostname: true}, {KafkaCA: ca, KafkaAnyHostname: true},
		{KafkaSASL: "PLAIN", KafkaUser: "relay", KafkaPassword: "secret"},
	} {
		require.ErrorContains(t, handshake(t, s, untrusted), "x509: ")
	}
}

func TestTokens(t *testing.T) {
	var issued atomic.Int32
	var down atomic.Bool
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch _, secret, _ := r.BasicAuth(); {
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case strings.HasPrefix(secret, "right") && r.FormValue("grant_type") == "client_credentials" && r.FormValue("scope") == "a b":
			fmt.Fprintf(w, `{"access_token": "token%d", "expires_in": 3600}`, issued.Add(1))
		default:
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, secret+r.FormValue("client_secret"))
		}
	}))
	defer issuer.Close()
	file := string(savedAs(t, "right\n"))
	provider := tokenProvider{config.Security{
		KafkaUser: "relay", KafkaPasswordFile: file, KafkaOAuthURL: issuer.URL, KafkaOAuthScope: "a b", KafkaOAuthExtension: []string{"cluster=a=b"},
	}}
	requireToken := func(want, why string) {
		t.Helper()
		token, err := provider.Token()
		require.NoError(t, err, why)
		require.Equal(t, &sarama.AccessToken{Token: want, Extensions: map[string]string{"cluster": "a=b"}}, token, why)
	}
	age := func() {
		for request, token := range tokens.Range {
			tokens.Store(request, issuedToken{token.(issuedToken).Token, time.Now()})
		}
	}

	requireToken("token1", "at first")
	requireToken("token1", "it is shared")
	age()
	requireToken("token2", "it is renewed")
	age()
	down.Store(true)
	requireToken("token2", "it is still valid")
	down.Store(false)
	require.NoError(t, os.WriteFile(file, []byte("right-again"), 0o600))
	requireToken("token3", "the secret is rotated")

	require.NoError(t, os.WriteFile(file, []byte("mistyped"), 0o600))
	_, err := provider.Token()
	require.ErrorContains(t, err, `401 "invalid_client"`)
	require.NotContains(t, err.Error(), "mistyped")
}
