// Command discard reads events from a slot as fast as it can and throws them away. It shows how fast the walsender can
// go, so it shares no code with the relay.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

var (
	url         = flag.String("postgres", "", "URL of the database, without TLS")
	slot        = flag.String("slot", "", "slot to read")
	publication = flag.String("publication", "", "publication to read")
	events      = flag.Int("events", 0, "exit after this many inserts and messages")
	window      = flag.Int("window", 64<<10, "bytes in the socket's buffer; a full one makes the sender join its messages")
	pause       = flag.Duration("pause", 3*time.Millisecond, "time to sleep once the sender has nothing piled up")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	// This reader never answers. A timeout of 0 would allow that too, but sends each message down the walsender's slow path.
	conn, err := pgconn.Connect(ctx, *url+"&replication=database&wal_sender_timeout=1d")
	if err != nil {
		return err
	}
	socket, err := conn.Conn().(*net.TCPConn).File()
	if err != nil {
		return err
	}
	defer socket.Close()
	// Go's poller would otherwise be woken for each packet.
	if err := conn.Conn().Close(); err != nil {
		return err
	}
	// Going around pgconn leaves none of the stream in its buffer.
	query := fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', messages 'true', publication_names '%s')\x00",
		*slot, pglogrepl.LSN(0), *publication)
	if _, err := socket.Write(append(binary.BigEndian.AppendUint32([]byte{'Q'}, uint32(4+len(query))), query...)); err != nil {
		return err
	}
	return discard(int(socket.Fd()))
}

func discard(socket int) error {
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, *window); err != nil {
		return err
	}
	if err := unix.SetNonblock(socket, true); err != nil {
		return err
	}
	buffer, held := make([]byte, 4<<20), 0
	for left := *events; left > 0; {
		n, err := unix.Read(socket, buffer[held:])
		if n < *window/8 {
			time.Sleep(*pause)
		}
		switch {
		case errors.Is(err, unix.EAGAIN):
			continue
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		}
		seen, rest, err := count(buffer[:held+n])
		if err != nil {
			return err
		}
		left, held = left-seen, copy(buffer, rest)
	}
	return nil
}

// count returns the number of events in data, and the incomplete message at its end.
func count(data []byte) (events int, rest []byte, err error) {
	const header, walHeader = 5, 25
	for len(data) >= header {
		size := 1 + int(binary.BigEndian.Uint32(data[1:]))
		if size > len(data) {
			break
		}
		body := data[header:size]
		if data[0] == 'E' {
			return 0, nil, fmt.Errorf("the server says %q", body)
		}
		if data[0] == 'd' && body[0] == 'w' && (body[walHeader] == 'I' || body[walHeader] == 'M') {
			events++
		}
		data = data[size:]
	}
	return events, data, nil
}
