package backfill

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"cdc-relay/router"
)

// maxRows keeps a RowSet within 16 MB.
const maxRows = 1_000_000

// RowSet knows inserted rows by their table and primary key. It never has a row of a table without one.
// All calls of Add come before the first of Has.
type RowSet struct {
	rows   []identity
	sorted bool
	buffer []byte
}

type identity [16]byte

func compare(a, b identity) int { return bytes.Compare(a[:], b[:]) }

// Add reports false if the set is full.
func (s *RowSet) Add(event *router.Event) bool {
	if id, hasKey := s.identify(event); hasKey {
		if len(s.rows) == maxRows {
			return false
		}
		s.rows = append(s.rows, id)
	}
	return true
}

// Has reports whether the row was added, whatever its other columns held then.
func (s *RowSet) Has(event *router.Event) bool {
	if len(s.rows) == 0 {
		return false
	}
	if !s.sorted {
		slices.SortFunc(s.rows, compare)
		s.sorted = true
	}
	id, hasKey := s.identify(event)
	_, found := slices.BinarySearchFunc(s.rows, id, compare)
	return hasKey && found
}

func (s *RowSet) identify(event *router.Event) (id identity, hasKey bool) {
	s.buffer = binary.BigEndian.AppendUint32(s.buffer[:0], event.Change.RelationID)
	for i, column := range event.Table.Columns {
		if column.PrimaryKey && i < len(event.Change.New) {
			s.buffer = append(append(s.buffer, event.Change.New[i]...), 0) // text holds no zero byte
			hasKey = true
		}
	}
	digest := sha256.Sum256(s.buffer)
	return identity(digest[:len(id)]), hasKey
}
