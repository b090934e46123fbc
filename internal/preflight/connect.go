package preflight

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"syscall"

	"github.com/IBM/sarama"
	"github.com/jackc/pgx/v5/pgconn"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

// SQLSTATEs of a refused connection.
const (
	notInHBA              = "28000"
	wrongPassword         = "28P01"
	unknownDatabase       = "3D000"
	insufficientPrivilege = "42501"
	tooManyConnections    = "53300"
)

// postgresFix says what to do about a failure to connect.
func postgresFix(err error) string {
	switch {
	case slot.HasCode(err, wrongPassword):
		return "Give the role's password with --postgres-password-file or PGPASSWORD."
	case slot.HasCode(err, notInHBA):
		return "Create the role with LOGIN, and admit it to this database in pg_hba.conf. A hostssl line needs sslmode=require or stricter."
	case slot.HasCode(err, unknownDatabase):
		return "Name the outbox's database in --postgres, as in postgres://relay@db/shop."
	case slot.HasCode(err, insufficientPrivilege):
		return "Grant the role CONNECT on the database."
	case errors.Is(err, pgconn.ErrStandbyConnection):
		return "Give --postgres the primary's address, or list all hosts."
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "Put the server's authority in sslrootcert, and connect by a name that its certificate has."
	}
	return "Check the host and port in --postgres, the network, and that the server runs."
}

// kafkaFix says what to do about a failure to connect.
func kafkaFix(err error) string {
	switch {
	case errors.Is(err, kafka.ErrCredentials):
		return "Correct the file or the secret that the error names."
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed):
		return "Check --kafka-user and --kafka-password-file, and with OAuth the scope and extensions."
	case errors.Is(err, sarama.ErrUnsupportedSASLMechanism):
		return "Give --kafka-sasl one of the listener's sasl.enabled.mechanisms."
	case errors.As(err, new(x509.HostnameError)):
		return "Connect by a name that the broker's certificate has, or give --kafka-any-hostname."
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "Give --kafka-ca the authority that has signed the brokers' certificates."
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return "The broker hung up, as it does when the listener wants another protocol. SSL needs --kafka-tls, " +
			"SASL_SSL needs --kafka-sasl, and SASL_PLAINTEXT also --kafka-plaintext."
	}
	return "Check --kafka, the network, that the brokers run, and whether they ask for a client certificate."
}
