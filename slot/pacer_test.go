package slot

import (
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The rig's servers are all local, so only this test reads a backlog as from a remote one.
func TestABacklogArrivesWholeDownToItsLastFewBytes(t *testing.T) {
	for name, local := range map[string]bool{"local": true, "remote": false} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer listener.Close()
			client, err := net.Dial("tcp", listener.Addr().String())
			require.NoError(t, err)
			defer client.Close()
			server, err := listener.Accept()
			require.NoError(t, err)
			defer server.Close()

			s := &socket{Conn: client}
			p, err := pace(s, time.Minute)
			require.NoError(t, err)
			p.isLocal = local
			p.beforeRead = func() error {
				p.saw(time.Now().Add(-time.Hour), time.Now())
				return nil
			}
			for _, size := range []int{10*backlogBytes + 100, 1, backlogBytes - 1} {
				sent, received := make([]byte, size), make([]byte, size)
				_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
				go func() { _, _ = server.Write(sent) }()
				_, err = io.ReadFull(s, received)
				require.NoError(t, err)
				require.Equal(t, sent, received)
			}

			p.timeout = 10 * time.Millisecond
			_, err = s.Read(make([]byte, 100))
			require.ErrorContains(t, err, "silent")
			p.timeout = time.Minute
			require.NoError(t, server.Close())
			_, err = s.Read(make([]byte, 100))
			require.ErrorIs(t, err, io.EOF)
		})
	}
}
