package slot

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// isLocal reports whether the server is on this machine. In another container, it shows only by its round trip.
func isLocal(conn *net.TCPConn, raw syscall.RawConn) bool {
	const longestLocalMicroseconds = 30
	near := false
	_ = raw.Control(func(fd uintptr) { // a closed socket fails at the first read
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		near = err == nil && info.Min_rtt > 0 && info.Min_rtt <= longestLocalMicroseconds
	})
	return near || conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
}
