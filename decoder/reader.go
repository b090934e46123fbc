package decoder

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
)

// postgresEpochMicros is 2000-01-01, from which PostgreSQL counts time.
const postgresEpochMicros = 946_684_800_000_000

// Time converts a timestamp of the replication protocol.
func Time(micros uint64) time.Time {
	return time.UnixMicro(int64(micros) + postgresEpochMicros)
}

// reader is a bounds-checked cursor. It remembers its first failure, and returns zero values from then on.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.fail(ErrTruncated)
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) uint16() uint16 {
	if b := r.take(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (r *reader) uint32() uint32 {
	if b := r.take(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (r *reader) uint64() uint64 {
	if b := r.take(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

func (r *reader) lsn() pglogrepl.LSN { return pglogrepl.LSN(r.uint64()) }

func (r *reader) time() time.Time { return Time(r.uint64()) }

func (r *reader) cString() []byte {
	text := r.take(bytes.IndexByte(r.rest, 0))
	r.take(1)
	return text
}

func (r *reader) tuple(into Tuple) (_ Tuple, unchanged []int) {
	for columns := r.uint16(); columns > 0 && r.err == nil; columns-- {
		switch format := r.byte(); format {
		case 't':
			into = append(into, r.take(int(r.uint32())))
		case 'u':
			unchanged, into = append(unchanged, len(into)), append(into, nil)
		case 'n':
			into = append(into, nil)
		default:
			r.fail(fmt.Errorf("unexpected column format %q", format))
		}
	}
	return into, unchanged
}
