package slot

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"cdc-relay/decoder"
)

// Transcoder brings the content of messages to UTF-8. The server converts columns, but sends content as it is stored:
// in the database's encoding if it was emitted as text, and as given if it was emitted as bytea.
type Transcoder struct {
	from encoding.Encoding // nil if there is nothing to convert
}

// standardNames covers the server encodings whose names do not follow a pattern.
var standardNames = map[string]string{
	"LATIN6": "iso-8859-10", "LATIN7": "iso-8859-13", "LATIN8": "iso-8859-14", "LATIN9": "iso-8859-15", "LATIN10": "iso-8859-16",
	"WIN866": "ibm866", "KOI8R": "koi8-r", "KOI8U": "koi8-u", "EUC_CN": "gb2312",
}

// NewTranscoder converts from a server encoding. With its error comes a Transcoder that converts nothing.
func NewTranscoder(serverEncoding string) (*Transcoder, error) {
	if serverEncoding == "UTF8" || serverEncoding == "SQL_ASCII" {
		return &Transcoder{}, nil
	}
	name := standardNames[serverEncoding]
	if name == "" {
		name = strings.NewReplacer("_", "-", "WIN", "windows-").Replace(serverEncoding)
	}
	from, err := htmlindex.Get(name)
	if err != nil {
		return &Transcoder{}, fmt.Errorf("messages cannot be read from a database in the encoding %s", serverEncoding)
	}
	return &Transcoder{from}, nil
}

// Convert leaves content alone that is valid UTF-8 already.
func (t *Transcoder) Convert(message *decoder.Message) {
	if t.from == nil || message.Kind != decoder.Logical || utf8.Valid(message.Content) {
		return
	}
	if converted, err := t.from.NewDecoder().Bytes(message.Content); err == nil {
		message.Content = converted
	}
}
