package slot

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"cdc-relay/decoder"
)

const (
	readBufferSize = 1 << 20
	// keptSpareSize is the largest buffer for big messages that is kept for the next one.
	keptSpareSize = 2 << 20

	frameHeaderSize   = 5  // type and length
	walDataHeaderSize = 25 // 'w', start, end and clock
	keepaliveSize     = 18 // 'k', end, clock and whether to reply
)

// ErrPublicationMissing means that the slot holds changes from a time when the publication did not exist.
var ErrPublicationMissing = errors.New("the publication did not exist when some of the slot's changes were written")

// StreamOptions say what to stream.
type StreamOptions struct {
	Slot        string
	Publication string
	From        pglogrepl.LSN // also the first position that is confirmed
	// MaxMessageSize is the size past which only the start of a message is read.
	MaxMessageSize int
}

// Stream is a started replication stream. One goroutine reads it, and another runs Report.
type Stream struct {
	*status
	pacer   *pacer
	in      *bufio.Reader
	maxSize int
	spare   []byte
}

// frame is one message of the stream. Its data is valid until the next is read.
type frame struct {
	isKeepalive bool
	lsn         pglogrepl.LSN
	sentAt      time.Time // by the server's clock
	data        []byte
	size        int // more than len(data) if the message is past the limit
}

// Stream starts replication, and takes the connection over.
func (c *Connection) Stream(ctx context.Context, options StreamOptions) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// The server's timeout is what frees the slot of a paused leader, so it must be no longer than ours.
	var senderTimeoutMillis int64
	err := c.QueryRow(ctx, `
		SELECT millis, set_config(name, millis::text, false)
		FROM pg_settings, least(nullif(setting::bigint, 0), $1::bigint) AS millis WHERE name = 'wal_sender_timeout'`,
		c.timeout.Milliseconds()).Scan(&senderTimeoutMillis, nil)
	var text *Transcoder
	if err == nil {
		text, err = PassBytesThrough(ctx, c.PgConn())
	}
	if err == nil {
		c.reader.byteByByte = true
		publication := text.Encode(strings.ReplaceAll(Identifier(options.Publication), "'", "''"))
		err = pglogrepl.StartReplication(ctx, c.PgConn(), Identifier(options.Slot), options.From, pglogrepl.StartReplicationOptions{
			Mode:       pglogrepl.LogicalReplication,
			PluginArgs: []string{"proto_version '1'", "messages 'true'", "publication_names '" + publication + "'"},
		})
	}
	if err != nil {
		return nil, fmt.Errorf("start streaming from slot %q: %w", options.Slot, err)
	}
	hijacked, err := c.PgConn().Hijack()
	if err != nil {
		return nil, err
	}
	pacer, err := pace(hijacked.Conn, c.timeout)
	if err != nil {
		return nil, errors.Join(err, hijacked.Conn.Close())
	}
	return &Stream{
		status:  newStatus(hijacked.Conn, options.From, time.Duration(senderTimeoutMillis)*time.Millisecond),
		pacer:   pacer,
		in:      bufio.NewReaderSize(c.reader.Reader, readBufferSize),
		maxSize: options.MaxMessageSize,
	}, nil
}

// BeforeRead sets a function that the reading goroutine calls when it has used up its buffer and may have to wait.
// Its error ends the read.
func (s *Stream) BeforeRead(hook func() error) { s.pacer.beforeRead = hook }

func (s *Stream) next(f *frame) error {
	for {
		header, err := s.in.Peek(frameHeaderSize)
		if err != nil {
			return err
		}
		kind, size := header[0], int(binary.BigEndian.Uint32(header[1:]))-4
		body, err := s.readBody(size)
		if err != nil {
			return err
		}
		switch {
		case kind == 'd' && len(body) > walDataHeaderSize && body[0] == 'w':
			f.isKeepalive, f.lsn = false, pglogrepl.LSN(binary.BigEndian.Uint64(body[1:]))
			f.sentAt = decoder.Time(binary.BigEndian.Uint64(body[17:]))
			f.data, f.size = body[walDataHeaderSize:], size-walDataHeaderSize
			return nil
		case kind == 'd' && len(body) == keepaliveSize && body[0] == 'k':
			*f = frame{isKeepalive: true, lsn: pglogrepl.LSN(binary.BigEndian.Uint64(body[1:]))}
			if body[keepaliveSize-1] != 0 {
				s.reportSoon()
			}
			return nil
		case kind == 'E' || kind == 'N':
			if err := serverMessage(body, kind == 'E'); err != nil {
				return err
			}
		case kind == 'C' || kind == 'c':
			return errors.New("the server ended the stream")
		case kind != 'S': // a changed setting
			return fmt.Errorf("unexpected message %q of %d bytes in the stream", kind, size)
		}
	}
}

// readBody reads in place where it can. Of a message past the limit it keeps the start, which says whose it is.
func (s *Stream) readBody(size int) ([]byte, error) {
	if size < 0 {
		return nil, errors.New("message with a negative length in the stream")
	}
	if cap(s.spare) > keptSpareSize {
		s.spare = nil
	}
	if frameHeaderSize+size <= readBufferSize {
		whole, err := s.in.Peek(frameHeaderSize + size)
		if err != nil {
			return nil, err
		}
		_, err = s.in.Discard(len(whole))
		return whole[frameHeaderSize:], err
	}
	kept := size
	if size-walDataHeaderSize > s.maxSize {
		kept = readBufferSize - frameHeaderSize
	}
	if cap(s.spare) < kept {
		s.spare = make([]byte, kept+kept/8)
	}
	if _, err := s.in.Discard(frameHeaderSize); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(s.in, s.spare[:kept]); err != nil {
		return nil, err
	}
	_, err := s.in.Discard(size - kept)
	return s.spare[:kept], err
}

// serverMessage returns nil for a notice that does not matter.
func serverMessage(body []byte, isError bool) error {
	var response pgproto3.ErrorResponse
	if err := response.Decode(body); err != nil {
		return err
	}
	err := pgconn.ErrorResponseToPgError(&response)
	// Up to 17 a missing publication is an error. 18 warns, and drops the changes.
	if (err.Code == "42704" || err.Code == "55000") && strings.Contains(strings.ToLower(err.Routine), "publication") {
		return fmt.Errorf("%w: %w", ErrPublicationMissing, err)
	}
	if isError {
		return err
	}
	return nil
}

// Close sends the last position and hangs up. It waits briefly for the server to do the same, because closing a
// socket with unread data could cost the server that position. Stopped is closed once nothing reads the stream.
func (s *Stream) Close(stopped <-chan struct{}) {
	hangUp := func() { _ = s.conn.Close() } // nothing is left to save
	defer hangUp()
	defer time.AfterFunc(2*time.Second, hangUp).Stop()
	farewell, _ := new(pgproto3.Terminate).Encode(s.update(false))
	_, _ = s.conn.Write(farewell)
	<-stopped
	_, _ = io.Copy(io.Discard, s.pacer.conn)
}
