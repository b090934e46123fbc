package decoder

import "encoding/binary"

// AppendInsert appends the message that the server would send for an insert of row.
// It lets a row that was read with SQL take the path of a streamed one.
func AppendInsert(data []byte, relationID uint32, row Tuple) []byte {
	data = binary.BigEndian.AppendUint32(append(data, byte(Insert)), relationID)
	data = binary.BigEndian.AppendUint16(append(data, 'N'), uint16(len(row)))
	for _, value := range row {
		if value == nil {
			data = append(data, 'n')
			continue
		}
		data = append(binary.BigEndian.AppendUint32(append(data, 't'), uint32(len(value))), value...)
	}
	return data
}
