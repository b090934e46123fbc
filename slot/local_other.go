//go:build !linux

package slot

import (
	"net"
	"syscall"
)

// isLocal is false because the small window was measured only with Linux's TCP.
func isLocal(*net.TCPConn, syscall.RawConn) bool { return false }
