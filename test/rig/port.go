package rig

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Ports come from below the kernel's own range, so that no outgoing connection takes one while its server is down.
const firstPort, portCount = 12000, 20000

// FreePort reserves a loopback TCP port until t ends.
func FreePort(t T) int {
	t.Helper()
	for range 1000 {
		port := firstPort + mathrand.IntN(portCount)
		// Holding the UDP port of the same number keeps the rigs of other processes away.
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		if !canBind(port) {
			_ = claim.Close()
			continue
		}
		keepAlive(claim)
		t.Cleanup(func() { _ = claim.Close() })
		return port
	}
	t.Fatalf("no free port on loopback")
	return 0
}

// canBind does not listen, because a child process that is just starting would keep a listener's port busy.
func canBind(port int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	syscall.CloseOnExec(socket)
	defer func() { _ = syscall.Close(socket) }()
	return syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// FreeAddr is FreePort as host:port.
func FreeAddr(t T) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

var claims struct {
	sync.Mutex
	all []net.PacketConn
}

// keepAlive stops the garbage collector from closing a shared server's claim.
func keepAlive(claim net.PacketConn) {
	claims.Lock()
	defer claims.Unlock()
	claims.all = append(claims.all, claim)
}

// UniqueName returns a name that is valid for a database, a role, a slot and a topic.
func UniqueName(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:10]) }
