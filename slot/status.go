package slot

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgproto3"

	"cdc-relay/decoder"
)

// status sends status updates. It has a goroutine of its own, because the server also expects them while the
// reader is held up by Kafka.
type status struct {
	conn      net.Conn
	timeout   time.Duration // the server's
	confirmed atomic.Uint64
	wanted    chan struct{}
}

func newStatus(conn net.Conn, confirmed pglogrepl.LSN, timeout time.Duration) *status {
	s := &status{conn: conn, timeout: timeout, wanted: make(chan struct{}, 1)}
	s.Confirm(confirmed)
	return s
}

// Confirm tells the server that nothing before lsn is needed again.
func (s *status) Confirm(lsn pglogrepl.LSN) {
	if previous := pglogrepl.LSN(s.confirmed.Swap(uint64(lsn))); lsn < previous {
		panic(fmt.Sprintf("confirmed position went back from %s to %s", previous, lsn))
	}
	s.reportSoon()
}

func (s *status) reportSoon() {
	select {
	case s.wanted <- struct{}{}:
	default:
	}
}

// Report sends status updates until ctx ends or one fails.
func (s *status) Report(ctx context.Context) error {
	ticker := time.NewTicker(s.timeout / 6)
	defer ticker.Stop()
	for {
		// Only the timer asks for an answer, which shows that the server is alive. Answers to answers would never end.
		askForAnswer := false
		select {
		case <-ctx.Done():
			return nil
		case <-s.wanted:
		case <-ticker.C:
			askForAnswer = true
		}
		if _, err := s.conn.Write(s.update(askForAnswer)); err != nil {
			return fmt.Errorf("send a status update: %w", err)
		}
	}
}

// update gives the confirmed position as written, flushed and applied. pglogrepl's own function needs the
// connection to itself.
func (s *status) update(askForAnswer bool) []byte {
	data := []byte{pglogrepl.StandbyStatusUpdateByteID}
	confirmed := s.confirmed.Load()
	for range 3 {
		data = binary.BigEndian.AppendUint64(data, confirmed)
	}
	data = append(binary.BigEndian.AppendUint64(data, uint64(time.Since(decoder.Time(0)).Microseconds())), 0)
	if askForAnswer {
		data[len(data)-1] = 1
	}
	message, _ := (&pgproto3.CopyData{Data: data}).Encode(nil) // only a huge message can fail
	return message
}
