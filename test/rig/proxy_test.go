package rig_test

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestProxyFaults(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", rig.FreeAddr(t))
	require.NoError(t, err)
	defer listener.Close()
	proxy := rig.StartProxy(t, listener.Addr().String())
	connect := func() (client, server net.Conn) {
		client, err := net.Dial("tcp", proxy.Addr)
		require.NoError(t, err)
		server, err = listener.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		return client, server
	}
	receive := func(conn net.Conn, limit time.Duration) error {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(limit)))
		_, err := conn.Read(make([]byte, 1))
		return err
	}
	send := func(from, to net.Conn, limit time.Duration) error {
		_, err := from.Write([]byte{1})
		require.NoError(t, err)
		return receive(to, limit)
	}
	const briefly = 100 * time.Millisecond

	client, server := connect()
	proxy.BlackholeReplies()
	require.NoError(t, send(client, server, rig.Timeout))
	require.ErrorIs(t, send(server, client, briefly), os.ErrDeadlineExceeded)
	proxy.Blackhole()
	require.ErrorIs(t, send(client, server, briefly), os.ErrDeadlineExceeded)
	proxy.Heal()
	require.NoError(t, receive(client, rig.Timeout))
	require.NoError(t, receive(server, rig.Timeout))

	proxy.Delay(briefly)
	sent := time.Now()
	require.NoError(t, send(client, server, rig.Timeout))
	require.GreaterOrEqual(t, time.Since(sent), briefly)

	proxy.BlackholeOpen()
	require.ErrorIs(t, send(server, client, 2*briefly), os.ErrDeadlineExceeded)
	newClient, newServer := connect()
	require.NoError(t, send(newClient, newServer, rig.Timeout))
	proxy.Cut()
	require.ErrorIs(t, receive(client, rig.Timeout), io.EOF)

	proxy.Refuse()
	_, err = net.Dial("tcp", proxy.Addr)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	proxy.Heal()
	client, server = connect()
	require.NoError(t, send(client, server, rig.Timeout))
}
