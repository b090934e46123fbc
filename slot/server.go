// Package slot speaks to PostgreSQL: the publication, the slot, the replication stream and its status updates.
package slot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// StateSchema holds the relay's own tables. Their rows are never events.
const StateSchema = "cdc_relay"

const defaultConnectTimeout = 10 * time.Second

// Server says how to reach the primary.
type Server struct {
	URL string
	// Password, if set, is asked at each connection. An answer that is not empty wins over the URL and the environment.
	Password func() (string, error)
	// Application is the application_name, unless the URL or the environment sets one.
	Application string
	// Timeout is how long either side may be silent before the other gives up.
	Timeout time.Duration
}

// Querier is a connection or a pool.
type Querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// sessionSettings override the defaults of the role and the database.
var sessionSettings = map[string]string{
	// These shape the text of values.
	"DateStyle": "ISO", "TimeZone": "UTC", "IntervalStyle": "postgres", "bytea_output": "hex", "extra_float_digits": "3",
	// PostgreSQL 18 reports a missing publication only as a warning.
	"client_min_messages": "warning",
	// A backfill must fail, not leave rows out, where a policy hides them.
	"row_security": "off",
	// Compiling would take far longer than the small catalog queries do.
	"jit": "off",
	// These would end or upset work that is meant to be long.
	"statement_timeout": "0", "transaction_timeout": "0", "lock_timeout": "0", "idle_session_timeout": "0",
	"default_transaction_isolation": "read committed",
}

// Config parses the URL. It runs for each connection, so that password and certificate files are read again.
func (s Server) Config() (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(s.URL)
	if err != nil {
		// The library masks a password only where it can still recognise one, so its text is left out.
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("postgres: %w", pathErr)
		}
		return nil, errors.New("postgres: not a valid libpq URL or keyword string")
	}
	if s.Password != nil {
		password, err := s.Password()
		if err != nil {
			return nil, err
		}
		config.Password = cmp.Or(password, config.Password)
	}
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = min(defaultConnectTimeout, s.Timeout)
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = s.Application
	}
	delete(config.RuntimeParams, "replication")
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["standard_conforming_strings"] = "on"
	return config, nil
}

// Connect opens an ordinary connection.
func (s Server) Connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := s.Config()
	if err != nil {
		return nil, err
	}
	return s.connect(ctx, config, nil)
}

func (s Server) connect(ctx context.Context, config *pgx.ConnConfig, settings map[string]string) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := s.configure(ctx, conn, settings); err != nil {
		Close(conn)
		return nil, err
	}
	return conn, nil
}

func (s Server) configure(ctx context.Context, conn *pgx.Conn, more map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	settings := maps.Clone(sessionSettings)
	maps.Copy(settings, more)
	var names, values []string
	for name, value := range settings {
		names, values = append(names, name), append(values, value)
	}
	_, err := conn.Exec(ctx, `
		SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) AS wanted(name, value)
		WHERE current_setting(name, true) IS NOT NULL`, names, values)
	if err != nil {
		return fmt.Errorf("configure the session: %w", err)
	}
	return nil
}

// Pool returns ordinary connections, which are opened on demand. They are short-lived, because a smart shutdown
// waits for them, and shows itself only by refusing new ones.
func (s Server) Pool() (*pgxpool.Pool, error) {
	first, err := s.Config()
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(first.ConnString())
	if err != nil {
		return nil, err
	}
	config.MaxConns, config.MaxConnLifetime, config.HealthCheckPeriod = 4, 30*time.Second, 5*time.Second
	config.PingTimeout = first.ConnectTimeout
	config.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
		fresh, err := s.Config()
		if err == nil {
			*config = *fresh
		}
		return err
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return s.configure(ctx, conn, nil) }
	return pgxpool.NewWithConfig(context.Background(), config)
}

// Close ends a connection without waiting long for a server that has gone.
func Close(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed in any case
}

// HasCode reports whether err comes from the server with one of these SQLSTATEs or SQLSTATE classes.
func HasCode(err error, codes ...string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(pgErr.Code, code) })
}

// WithoutValue keeps a row's value out of an error of the operator's SQL, since a failed cast quotes it.
func WithoutValue(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !HasCode(err, "22") || pgErr.Position != 0 { // a position means that the value is in the SQL itself
		return err
	}
	return &pgconn.PgError{Severity: pgErr.Severity, Code: pgErr.Code, Message: "the SQL fails on a value, which the server's log shows"}
}

// Identifier quotes a name for SQL.
func Identifier(parts ...string) string { return pgx.Identifier(parts).Sanitize() }
