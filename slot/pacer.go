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

// The walsender sends each message by itself. A packet and a wake-up for each cost it more than decoding does, so
// a stream that is behind is left to pile up.
const (
	// backlogAge is how long after its commit a change must be sent for the stream to count as behind.
	backlogAge = 25 * time.Millisecond
	// backlogBytes is how much is worth a read, and backlogWait the longest wait for that.
	backlogBytes = 256 << 10
	backlogWait  = 16 * time.Millisecond
	// localWindow is the socket buffer for a server on this machine. It fills early in a wait, and the sender's kernel
	// then joins the messages into large packets. Across a network it would limit the rate.
	localWindow = 64 << 10
	// A read of less than trickleBytes means that the sender had nothing piled up.
	trickleBytes = 8 << 10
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
	isLocal    bool

	behind   bool
	sentAt   time.Time // of the latest change, by the server's clock
	lowWater int       // the kernel wakes nobody for fewer bytes
	// A local sender's pile cannot be seen, so the pause for backlogBytes is estimated from what the last one brought.
	pause     time.Duration
	drainedAt time.Time // when the sender last had nothing piled up
	piled     int       // the bytes read since then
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
	if tcp, ok := s.Conn.(*net.TCPConn); ok && err == nil && isLocal(tcp, raw) {
		p.isLocal, err = true, tcp.SetReadBuffer(localWindow)
	}
	s.paced = bufio.NewReaderSize(p, bufferSize)
	return p, err
}

// saw notes a change that has been read.
func (p *pacer) saw(commitTime, sentAt time.Time) {
	p.behind, p.sentAt = sentAt.Sub(commitTime) > backlogAge, sentAt
}

func (p *pacer) Read(into []byte) (int, error) {
	if err := p.beforeRead(); err != nil {
		return 0, err
	}
	if p.behind {
		if n, err := p.readBacklog(into); n > 0 || err != nil {
			return n, err
		}
		p.behind = false
	}
	// The deadline runs only during a read, so backpressure never trips it.
	if err := cmp.Or(p.setLowWater(1), p.conn.SetReadDeadline(time.Now().Add(p.timeout))); err != nil {
		return 0, err
	}
	n, err := p.conn.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the replication connection has been silent for %s", p.timeout)
	}
	return n, err
}

// readBacklog returns what has piled up, which may be nothing. It leaves the socket's errors to the next plain read.
func (p *pacer) readBacklog(into []byte) (total int, err error) {
	if err := p.setLowWater(backlogBytes); err != nil {
		return 0, err
	}
	if p.isLocal {
		// A short read can leave a pile, if packets are delivered late. The age of the latest change then shows it.
		time.Sleep(p.pause - max(time.Since(p.drainedAt), time.Since(p.sentAt)))
	} else if err := p.awaitLowWater(); err != nil {
		return 0, err
	}
	err = p.raw.Control(func(fd uintptr) {
		for total < len(into) {
			n, _ := unix.Read(int(fd), into[total:])
			total, p.piled = total+max(n, 0), p.piled+max(n, 0)
			if n < trickleBytes && total < len(into) {
				p.drained()
				return
			}
		}
	})
	return total, err
}

func (p *pacer) drained() {
	ideal := min(time.Since(p.drainedAt), backlogWait) * time.Duration(backlogBytes) / time.Duration(max(p.piled, 1))
	p.pause = (p.pause + min(ideal, backlogWait)) / 2
	p.drainedAt, p.piled = time.Now(), 0
}

// awaitLowWater is needed because a read takes whatever is there, however little.
func (p *pacer) awaitLowWater() error {
	err := cmp.Or(p.conn.SetReadDeadline(time.Now().Add(backlogWait)), p.raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready != 0
	}))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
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
