package decoder

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"
)

func wire(parts ...any) (data []byte) {
	for _, part := range parts {
		if text, ok := part.(string); ok {
			part = []byte(text)
		}
		data, _ = binary.Append(data, binary.BigEndian, part)
	}
	return data
}

var samples = [][]byte{
	wire("B", uint64(0x10), uint64(1_500_000), uint32(7)),
	wire("C\x00", uint64(0x10), uint64(0x40), uint64(1_500_000)),
	AppendInsert(nil, 9, Tuple{[]byte("a"), nil, {}}),
	wire("U", uint32(9), "K", uint16(1), "t", uint32(1), "k", "N", uint16(2), "ut", uint32(1), "v"),
	wire("U", uint32(9), "N", uint16(1), "n"),
	wire("D", uint32(9), "O", uint16(1), "t", uint32(1), "k"),
	wire("M\x01", uint64(0x30), "outbox\x00", uint32(2), "{}"),
	wire("R", uint32(9), "public\x00outbox\x00d", uint16(1), "\x01id\x00", uint32(25), int32(-1)),
}

func TestInsertKeepsNullApartFromEmpty(t *testing.T) {
	var m Message
	require.NoError(t, m.Decode(samples[2]))
	require.Equal(t, Tuple{[]byte("a"), nil, {}}, m.New)
}

func TestBeginCountsTimeFrom2000(t *testing.T) {
	var m Message
	require.NoError(t, m.Decode(samples[0]))
	require.Equal(t, time.Date(2000, 1, 1, 0, 0, 1, 5e8, time.UTC), m.CommitTime.UTC())
}

func TestUpdateNamesUnchangedColumns(t *testing.T) {
	var m Message
	require.NoError(t, m.Decode(samples[3]))
	require.Equal(t, []int{0}, m.Unchanged)
	require.Equal(t, Tuple{[]byte("k")}, m.Old)
}

func TestEveryCutMessageIsAnError(t *testing.T) {
	for _, sample := range samples {
		for length := range sample {
			require.ErrorIs(t, new(Message).Decode(sample[:length]), ErrTruncated, "%q", sample[:length])
		}
	}
}

func TestDecodingARowAllocatesNothing(t *testing.T) {
	var m Message
	require.Zero(t, testing.AllocsPerRun(10, func() { _ = m.Decode(samples[2]) }))
}

// pglogrepl panics or allocates without bound on bad input, so it sees only what Decode has accepted.
func FuzzAgreesWithPglogrepl(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var m Message
		if m.Decode(data) != nil || m.Kind == Truncate || m.Kind == Type || m.Kind == Origin {
			return
		}
		parsed, err := pglogrepl.Parse(slices.Concat(data, make([]byte, 8))) // it wrongly refuses a row without columns as too short
		require.NoError(t, err)
		switch want := parsed.(type) {
		case *pglogrepl.BeginMessage:
			require.Equal(t, []any{want.FinalLSN, want.Xid}, []any{m.CommitLSN, m.Xid})
		case *pglogrepl.CommitMessage:
			require.Equal(t, []any{want.CommitLSN, want.TransactionEndLSN}, []any{m.CommitLSN, m.EndLSN})
		case *pglogrepl.InsertMessage:
			require.Equal(t, want.RelationID, m.RelationID)
			requireSameTuple(t, want.Tuple, m.New)
		case *pglogrepl.UpdateMessage:
			requireSameTuple(t, want.OldTuple, m.Old)
			requireSameTuple(t, want.NewTuple, m.New)
		case *pglogrepl.DeleteMessage:
			requireSameTuple(t, want.OldTuple, m.Old)
		case *pglogrepl.LogicalDecodingMessage:
			require.Equal(t, []any{want.Transactional, want.Prefix, string(want.Content)}, []any{m.Transactional, string(m.Prefix), string(m.Content)})
		default:
			require.Equal(t, Relation, m.Kind)
		}
	})
}

func FuzzEncodedRowsComeBack(f *testing.F) {
	f.Add([]byte("key"), []byte("value"), true)
	f.Fuzz(func(t *testing.T, first, second []byte, withNull bool) {
		row := Tuple{append([]byte{}, first...), append([]byte{}, second...)}
		if withNull {
			row = append(row, nil)
		}
		var m Message
		require.NoError(t, m.Decode(AppendInsert(nil, 1, row)))
		require.Equal(t, row, m.New)
	})
}

func requireSameTuple(t *testing.T, want *pglogrepl.TupleData, got Tuple) {
	t.Helper()
	if want == nil {
		require.Empty(t, got)
		return
	}
	require.Len(t, got, len(want.Columns))
	for i, column := range want.Columns {
		require.Equal(t, column.DataType != pglogrepl.TupleDataTypeText, got[i] == nil)
		require.Equal(t, string(column.Data), string(got[i]))
	}
}
