package slot

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"

	"cdc-relay/decoder"
)

// singleByte are the server encodings that are converted here. Some accept bytes that the server then refuses to
// convert, and one such byte would end the stream at every replay.
var singleByte = map[string]*charmap.Charmap{
	"LATIN1": charmap.ISO8859_1, "LATIN2": charmap.ISO8859_2, "LATIN3": charmap.ISO8859_3, "LATIN4": charmap.ISO8859_4,
	"LATIN5": charmap.ISO8859_9, "LATIN6": charmap.ISO8859_10, "LATIN7": charmap.ISO8859_13, "LATIN8": charmap.ISO8859_14,
	"LATIN9": charmap.ISO8859_15, "LATIN10": charmap.ISO8859_16,
	"ISO_8859_5": charmap.ISO8859_5, "ISO_8859_6": charmap.ISO8859_6, "ISO_8859_7": charmap.ISO8859_7, "ISO_8859_8": charmap.ISO8859_8,
	"WIN1250": charmap.Windows1250, "WIN1251": charmap.Windows1251, "WIN1252": charmap.Windows1252, "WIN1253": charmap.Windows1253,
	"WIN1254": charmap.Windows1254, "WIN1255": charmap.Windows1255, "WIN1256": charmap.Windows1256, "WIN1257": charmap.Windows1257,
	"WIN1258": charmap.Windows1258, "WIN866": charmap.CodePage866, "WIN874": charmap.Windows874,
	"KOI8R": charmap.KOI8R, "KOI8U": charmap.KOI8U,
}

// multiByte serve only for the content of messages. The server converts the rest, as its tables differ from these.
var multiByte = map[string]encoding.Encoding{"EUC_JP": japanese.EUCJP, "EUC_KR": korean.EUCKR, "EUC_CN": simplifiedchinese.GBK}

// Transcoder brings to UTF-8 what the server sends as it is stored. It is safe for concurrent use.
type Transcoder struct {
	upperHalf []rune // of a single-byte encoding
	multiByte encoding.Encoding
}

// NewTranscoder converts from a server encoding. With its error comes a Transcoder that converts nothing.
func NewTranscoder(serverEncoding string) (*Transcoder, error) {
	t := &Transcoder{upperHalf: upperHalf(serverEncoding), multiByte: multiByte[serverEncoding]}
	if t.upperHalf == nil && t.multiByte == nil && serverEncoding != "UTF8" && serverEncoding != "SQL_ASCII" {
		return t, fmt.Errorf("messages cannot be read from a database in the encoding %s", serverEncoding)
	}
	return t, nil
}

// upperHalf gives an unassigned byte below 0xA0 the control character of its number, as Windows does, and others U+FFFD.
func upperHalf(serverEncoding string) (runes []rune) {
	table := singleByte[serverEncoding]
	for b := rune(utf8.RuneSelf); table != nil && b <= 0xFF; b++ {
		r := table.DecodeByte(byte(b))
		if r == utf8.RuneError && b < 0xA0 {
			r = b
		}
		if table == charmap.KOI8U && (b == 0xAE || b == 0xBE) { // the web's variant has Belarusian letters there
			r = charmap.KOI8R.DecodeByte(byte(b))
		}
		runes = append(runes, r)
	}
	return runes
}

// PassBytesThrough stops the server converting the connection's text, wherever a Transcoder can do so or, as in
// SQL_ASCII, nothing can. From then on, SQL must go through Encode, and what comes back through Rewrite.
func PassBytesThrough(ctx context.Context, conn *pgconn.PgConn) (*Transcoder, error) {
	name := conn.ParameterStatus("server_encoding")
	t := &Transcoder{upperHalf: upperHalf(name)}
	if t.upperHalf == nil && name != "SQL_ASCII" {
		return t, nil
	}
	return t, conn.Exec(ctx, "SET client_encoding = '"+name+"'").Close()
}

// Encode brings SQL to the database's encoding. Its names and conditions have been through the server's own
// conversion before, which refuses a character that the encoding lacks.
func (t *Transcoder) Encode(sql string) string {
	if t.upperHalf == nil {
		return sql
	}
	var encoded []byte
	for _, r := range sql {
		if r >= utf8.RuneSelf {
			r = rune(slices.Index(t.upperHalf, r)) + utf8.RuneSelf
		}
		encoded = append(encoded, byte(r))
	}
	return string(encoded)
}

// Rewrite returns a pgoutput message with its names, values and prefix in UTF-8. It may use the buffer, and grow it.
// A message that is cut short before the end of its text stays as it is.
func (t *Transcoder) Rewrite(data []byte, buffer *[]byte) []byte {
	if t.upperHalf == nil {
		return data
	}
	converted, err := decoder.AppendConverted((*buffer)[:0], data, t.appendUTF8)
	if err != nil {
		return data
	}
	if cap(converted) <= keptSpareSize {
		*buffer = converted
	}
	return converted
}

func (t *Transcoder) appendUTF8(to, text []byte) []byte {
	for _, b := range text {
		if b < utf8.RuneSelf {
			to = append(to, b)
		} else {
			to = utf8.AppendRune(to, t.upperHalf[b-utf8.RuneSelf])
		}
	}
	return to
}

// Convert deals with the content of a message, which the server never converts. It is in the database's encoding if it
// was emitted as text, and as given if it was emitted as bytea, so content that is valid UTF-8 is left alone.
func (t *Transcoder) Convert(message *decoder.Message) {
	switch {
	case t.upperHalf == nil && t.multiByte == nil || message.Kind != decoder.Logical || utf8.Valid(message.Content):
	case t.upperHalf != nil:
		message.Content = t.appendUTF8(nil, message.Content)
	default:
		if converted, err := t.multiByte.NewDecoder().Bytes(message.Content); err == nil {
			message.Content = converted
		}
	}
}
