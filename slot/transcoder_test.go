package slot

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/decoder"
)

func TestMessagesBecomeUTF8(t *testing.T) {
	for _, test := range []struct{ encoding, stored, want string }{
		{"LATIN1", "\xe9", "é"}, {"LATIN1", "é", "é"}, {"LATIN2", "\xb3", "ł"}, {"LATIN9", "\xa4", "€"}, {"WIN1251", "\xe6", "ж"},
		{"ISO_8859_7", "\xe1", "α"}, {"KOI8R", "\xd6", "ж"}, {"EUC_JP", "\xa4\xa2", "あ"}, {"SQL_ASCII", "\xe9", "\xe9"},
	} {
		text, err := NewTranscoder(test.encoding)
		require.NoError(t, err)
		message := decoder.Message{Kind: decoder.Logical, Content: []byte(test.stored)}
		text.Convert(&message)
		require.Equal(t, test.want, string(message.Content), test.encoding)
	}
	_, err := NewTranscoder("MULE_INTERNAL")
	require.ErrorContains(t, err, "MULE_INTERNAL")
}
