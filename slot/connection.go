package slot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
)

// ErrUnsuitable marks a server that cannot serve a relay as it is set up.
var ErrUnsuitable = errors.New("PostgreSQL is not set up for the relay")

// ErrPooler is an ErrUnsuitable.
var ErrPooler = fmt.Errorf("%w: this address does not take replication commands, so it is probably a pooler. "+
	"Use the server's direct address", ErrUnsuitable)

// Connection is a replication connection. It also runs SQL until its stream starts. One goroutine uses it at a time.
type Connection struct {
	*pgx.Conn
	System System

	timeout time.Duration
	reader  *handover
}

// System identifies a cluster and its place in history, as of the last Identify.
type System struct {
	ID       string
	Timeline int32
	Flushed  pglogrepl.LSN
	Database string
	Version  int // the major version
	Encoding string
	Clock    time.Time
}

// Replicate opens a replication connection and checks that the server can decode its WAL.
func (s Server) Replicate(ctx context.Context) (*Connection, error) {
	config, err := s.Config()
	if err != nil {
		return nil, err
	}
	c := &Connection{timeout: s.Timeout}
	config.RuntimeParams["replication"] = "database"
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol // a walsender knows no other
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		c.reader = &handover{Reader: r}
		return pgproto3.NewFrontend(c.reader, w)
	}
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn}, nil
	}
	// A backend that waits to create a slot does not notice a closed socket.
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	// These end the session of a leader that is paused while it is not streaming, which frees its lock.
	idle := strconv.FormatInt((s.Timeout + s.Timeout/2).Milliseconds(), 10)
	settings := map[string]string{"idle_session_timeout": idle, "idle_in_transaction_session_timeout": idle}
	c.Conn, err = s.connect(ctx, config, settings)
	// PgBouncer gives this code to all its errors, passing ones too.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == "08P01" && strings.Contains(refusal.Message, "replication") {
		return nil, ErrPooler
	}
	if err != nil {
		return nil, err
	}
	if err := c.Identify(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection, and with it any leadership. It does nothing once a Stream has taken over.
func (c *Connection) Close() { Close(c.Conn) }

// Identify refreshes System.
func (c *Connection) Identify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var walLevel string
	err := c.QueryRow(ctx, `
		SELECT current_setting('wal_level'), current_setting('server_version_num')::int / 10000,
		       current_setting('server_encoding'), clock_timestamp()`,
	).Scan(&walLevel, &c.System.Version, &c.System.Encoding, &c.System.Clock)
	switch {
	case err != nil:
		return fmt.Errorf("read the server's settings: %w", err)
	case c.System.Version < 14:
		return fmt.Errorf("%w: it is version %d, and 14 is the oldest supported", ErrUnsuitable, c.System.Version)
	case walLevel != "logical":
		return fmt.Errorf("%w: wal_level is %s. Run ALTER SYSTEM SET wal_level = logical and restart it; "+
			"cdc-relay check gives the setting for managed services", ErrUnsuitable, walLevel)
	}
	system, err := pglogrepl.IdentifySystem(ctx, c.PgConn())
	if HasCode(err, "42601") {
		return ErrPooler
	}
	if err != nil {
		return fmt.Errorf("identify the server: %w", err)
	}
	c.System.ID, c.System.Timeline, c.System.Flushed, c.System.Database = system.SystemID, system.Timeline, system.XLogPos, system.DBName
	return nil
}

// SwitchPoints maps each ancestor of the server's timeline to the position at which the server left it.
func (c *Connection) SwitchPoints(ctx context.Context) (map[int32]pglogrepl.LSN, error) {
	points := map[int32]pglogrepl.LSN{}
	if c.System.Timeline == 1 {
		return points, nil
	}
	history, err := pglogrepl.TimelineHistory(ctx, c.PgConn(), c.System.Timeline)
	if err != nil {
		return nil, fmt.Errorf("read the history of timeline %d: %w", c.System.Timeline, err)
	}
	for line := range strings.Lines(string(history.Content)) {
		var timeline int32
		var high, low uint64
		if _, err := fmt.Sscanf(line, "%d %X/%X", &timeline, &high, &low); err == nil { // other lines are blank or comments
			points[timeline] = pglogrepl.LSN(high<<32 | low)
		}
	}
	return points, nil
}

// handover lets the stream take the socket over from pgconn with no bytes left in pgconn's buffer.
type handover struct {
	io.Reader
	byteByByte bool
}

func (h *handover) Read(p []byte) (int, error) {
	if h.byteByByte && len(p) > 1 {
		p = p[:1]
	}
	return h.Reader.Read(p)
}
