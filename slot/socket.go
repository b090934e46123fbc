package slot

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// backlogAge is how long after its commit a change must be sent for the stream to count as behind.
	backlogAge = 25 * time.Millisecond
	// A stream that is behind is read once backlogBytes have arrived, or after backlogWait. The walsender sends each
	// message by itself, and waking a reader for each costs it more than decoding does.
	backlogBytes   = 256 << 10
	backlogWait    = 5 * time.Millisecond
	readBufferSize = 512 << 10
)

// socket lies beneath TLS, which reads one small record at a time, and so hides how much has arrived.
type socket struct {
	net.Conn
	paced *bufio.Reader // nil until the stream starts
}

func (s *socket) Read(p []byte) (int, error) {
	if s.paced == nil {
		return s.Conn.Read(p)
	}
	return s.paced.Read(p)
}

// pacer reads at once while the stream is caught up, and in large pieces while it is behind.
type pacer struct {
	conn       net.Conn
	raw        syscall.RawConn
	timeout    time.Duration
	beforeRead func() error
	behind     bool
	lowWater   int // the kernel wakes nobody for fewer bytes
}

// pace puts a pacer beneath a connection that was dialled as a socket.
func pace(conn net.Conn, timeout time.Duration) (*pacer, error) {
	bufferSize := 0 // the stream's own buffer is enough
	if secured, ok := conn.(*tls.Conn); ok {
		conn, bufferSize = secured.NetConn(), readBufferSize
	}
	s := conn.(*socket)
	raw, err := s.Conn.(syscall.Conn).SyscallConn()
	p := &pacer{conn: s.Conn, raw: raw, timeout: timeout, beforeRead: func() error { return nil }, lowWater: 1}
	s.paced = bufio.NewReaderSize(p, bufferSize)
	return p, err
}

func (p *pacer) Read(into []byte) (int, error) {
	if err := p.beforeRead(); err != nil {
		return 0, err
	}
	if p.behind {
		err := p.awaitBacklog()
		if p.behind = err == nil; !p.behind && !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, err
		}
	}
	if !p.behind {
		if err := p.setLowWater(1); err != nil {
			return 0, err
		}
	}
	// The deadline runs only during a read, so backpressure never trips it.
	if err := p.conn.SetReadDeadline(time.Now().Add(p.timeout)); err != nil {
		return 0, err
	}
	n, err := p.conn.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the replication connection has been silent for %s", p.timeout)
	}
	return n, err
}

// awaitBacklog is needed because a read takes whatever is there, however little.
func (p *pacer) awaitBacklog() error {
	if err := cmp.Or(p.setLowWater(backlogBytes), p.conn.SetReadDeadline(time.Now().Add(backlogWait))); err != nil {
		return err
	}
	return p.raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) // the read reports any error
		return ready != 0
	})
}

func (p *pacer) setLowWater(bytes int) error {
	if p.lowWater == bytes {
		return nil
	}
	p.lowWater = bytes
	var refused error
	err := p.raw.Control(func(fd uintptr) { refused = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes) })
	return cmp.Or(err, refused)
}
