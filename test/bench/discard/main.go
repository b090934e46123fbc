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
	lowWater    = flag.Int("low-water", 192<<10, "bytes that must wait in the socket before the reader is woken")
	patience    = flag.Int("patience", 5, "milliseconds after which it reads anyway")
	pause       = flag.Duration("pause", 0, "time to sleep before each read")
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
	// Going around pgconn leaves none of the stream in its buffer.
	query := fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', messages 'true', publication_names '%s')\x00",
		*slot, pglogrepl.LSN(0), *publication)
	if _, err := socket.Write(append(binary.BigEndian.AppendUint32([]byte{'Q'}, uint32(4+len(query))), query...)); err != nil {
		return err
	}
	return discard(int(socket.Fd()))
}

func discard(socket int) error {
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVLOWAT, *lowWater); err != nil {
		return err
	}
	if err := unix.SetNonblock(socket, true); err != nil {
		return err
	}
	buffer, held := make([]byte, 4<<20), 0
	readable := []unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}}
	for left := *events; left > 0; {
		time.Sleep(*pause)
		_, _ = unix.Poll(readable, *patience) // the read reports what is wrong
		n, err := unix.Read(socket, buffer[held:])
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
