package slot

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	// backlogAge is how old a transaction must be when it is sent for the stream to count as behind.
	backlogAge = 25 * time.Millisecond
	// backlogPause lets data pile up between reads. The walsender sends each message by itself, and waking a
	// reader for each costs it more than decoding does.
	backlogPause = time.Millisecond
)

// pacedReader reads at once while the stream is caught up, and in large pieces while it is behind.
type pacedReader struct {
	source     io.Reader
	conn       net.Conn
	timeout    time.Duration
	beforeRead func() error
	behind     bool
	drained    bool // the last read left nothing in the socket
}

func newPacedReader(source io.Reader, conn net.Conn, timeout time.Duration) *pacedReader {
	return &pacedReader{source: source, conn: conn, timeout: timeout, beforeRead: func() error { return nil }}
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if err := r.beforeRead(); err != nil {
		return 0, err
	}
	if r.behind && r.drained {
		time.Sleep(backlogPause)
	}
	// The deadline runs only during a read, so backpressure never trips it.
	if err := r.conn.SetReadDeadline(time.Now().Add(r.timeout)); err != nil {
		return 0, err
	}
	n, err := r.source.Read(p)
	r.drained = n < len(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the replication connection has been silent for %s", r.timeout)
	}
	return n, err
}
