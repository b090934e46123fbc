package kafka

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"cdc-relay/internal/config"
)

var (
	pemBoundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)
	jksMagic    = []byte{0xFE, 0xED, 0xFE, 0xED}
)

func brokerTLS(s config.Security) (*tls.Config, error) {
	conf := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.KafkaCA != "" {
		conf.RootCAs = x509.NewCertPool()
		if err := addAuthorities(conf.RootCAs, s); err != nil {
			return nil, err
		}
	}
	if s.KafkaAnyHostname {
		// Go can only skip the name together with the chain, so the chain is verified here.
		conf.InsecureSkipVerify = true
		conf.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: conf.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			if _, err := state.PeerCertificates[0].Verify(options); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
			}
			return nil
		}
	}
	if s.KafkaCert != "" {
		certificate, err := clientCertificate(s)
		if err != nil {
			return nil, err
		}
		conf.Certificates = []tls.Certificate{certificate}
	}
	return conf, nil
}

func addAuthorities(pool *x509.CertPool, s config.Security) error {
	if s.KafkaCA == "" {
		return nil
	}
	authorities, err := readPEM(s.KafkaCA, s.KafkaCAPassword, false)
	if err != nil {
		return fmt.Errorf("kafka-ca: %w", err)
	}
	if !pool.AppendCertsFromPEM(authorities) {
		return errors.New("kafka-ca: holds no certificate")
	}
	return nil
}

func clientCertificate(s config.Security) (none tls.Certificate, err error) {
	password, err := s.ReadKafkaKeyPassword()
	if err != nil {
		return none, err
	}
	chain, err := readPEM(s.KafkaCert, password, true)
	if err != nil {
		return none, fmt.Errorf("kafka-cert: %w", err)
	}
	key := chain
	if s.KafkaKey != "" {
		if key, err = readPEM(s.KafkaKey, password, true); err != nil {
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				err = pathErr.Err // the "path" may be a key that lacks its PEM boundaries
			}
			return none, fmt.Errorf("kafka-key: %w", err)
		}
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return none, fmt.Errorf("kafka-cert and kafka-key: %w", err)
	}
	return certificate, nil
}

// readPEM turns any of the formats into unencrypted PEM: a key with its chain, or else trusted certificates.
func readPEM(source config.FileOrPEM, password string, withKey bool) (_ []byte, err error) {
	content := []byte(source)
	if !source.IsText() {
		if content, err = os.ReadFile(string(source)); err != nil {
			return nil, err
		}
	}
	var out bundle
	switch {
	case bytes.HasPrefix(content, jksMagic):
		err = out.addJKS(content, password, withKey)
	case pemBoundary.Match(content):
		err = out.addPEM(content, password, withKey)
	case bytes.HasPrefix(content, []byte{0x30}): // an ASN.1 sequence
		err = out.addPKCS12(content, password, withKey)
	default:
		err = errors.New("is not PEM, PKCS12 or JKS")
	}
	return out, err
}

// bundle is PEM text.
type bundle []byte

func (b *bundle) add(kind string, der []byte) {
	*b = append(*b, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})...)
}

func (b *bundle) addKey(key any) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	b.add("PRIVATE KEY", der)
	return err
}

func (b *bundle) addPEM(content []byte, password string, withKey bool) error {
	// Java's properties hold PEM on a single line.
	content = pemBoundary.ReplaceAll(content, []byte("\n$1\n"))
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case withKey && block.Headers["DEK-Info"] != "":
			return errors.New("the key has OpenSSL's legacy encryption; convert it with openssl pkcs8 -topk8")
		case withKey && block.Type == "ENCRYPTED PRIVATE KEY":
			key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
			if err != nil {
				return fmt.Errorf("decrypt the key with kafka-key-password: %w", err)
			}
			if err := b.addKey(key); err != nil {
				return err
			}
		default:
			b.add(block.Type, block.Bytes)
		}
	}
	return nil
}

func (b *bundle) addPKCS12(content []byte, password string, withKey bool) error {
	// A key store may also serve as the trust store, as in Java.
	key, leaf, certificates, err := pkcs12.DecodeChain(content, password)
	if err == nil {
		b.add("CERTIFICATE", leaf.Raw)
		err = b.addKey(key)
	} else if !withKey {
		certificates, err = pkcs12.DecodeTrustStore(content, password)
	}
	for _, certificate := range certificates {
		b.add("CERTIFICATE", certificate.Raw)
	}
	return err
}

func (b *bundle) addJKS(content []byte, keyPassword string, withKey bool) error {
	// The store's own password guards only a checksum at its end, and Java too reads a store without it.
	store := keystore.New(keystore.WithOrderedAliases())
	if err := store.Load(bytes.NewReader(content), nil); err != nil && len(store.Aliases()) == 0 {
		return err
	}
	for _, alias := range store.Aliases() {
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil && !withKey {
			b.add("CERTIFICATE", trusted.Certificate.Content)
		}
		if withKey && store.IsPrivateKeyEntry(alias) {
			entry, err := store.GetPrivateKeyEntry(alias, []byte(keyPassword))
			if err != nil {
				return fmt.Errorf("open key %q with kafka-key-password: %w", alias, err)
			}
			b.add("PRIVATE KEY", entry.PrivateKey)
			for _, certificate := range entry.CertificateChain {
				b.add("CERTIFICATE", certificate.Content)
			}
			return nil
		}
	}
	return nil
}
