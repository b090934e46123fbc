package debezium

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/internal/config"
)

var update = flag.Bool("update", false, "write the tables of properties into the docs")

var sections = []struct {
	title, prefix string
	section
}{
	{"The connector", "", connectorSection},
	{"Below `transforms.NAME.`", "transforms.o.", transformSection},
	{"Below `predicates.NAME.`", "predicates.p.", predicateSection},
	{"Below `key.converter.`, `value.converter.` and `header.converter.`", "value.converter.", converterSection},
	{"Below `producer.override.`, and the worker's `producer.`", "producer.override.", producerSection},
}

func TestDocsListEveryProperty(t *testing.T) {
	const page, marker = "../../docs/debezium-properties.md", "<!-- go test ./internal/debezium -update writes the rest of this page. -->\n"
	var tables strings.Builder
	for _, s := range sections {
		fmt.Fprintf(&tables, "\n## %s\n\n| Properties | Support | Notes |\n|---|---|---|\n", s.title)
		for _, g := range s.section {
			var names []string
			for entry := range strings.FieldsSeq(g.names) {
				name, harmless, conditional := strings.Cut(entry, "=")
				if name = "`" + name + "`"; conditional {
					name += " (unless `" + simpleName(harmless) + "`)"
				}
				names = append(names, name)
			}
			fmt.Fprintf(&tables, "| %s | %s | %s |\n", strings.Join(names, ", "), g.support, g.note)
		}
	}
	content, err := os.ReadFile(page)
	require.NoError(t, err)
	introduction, written, found := strings.Cut(string(content), marker)
	require.True(t, found)
	if *update {
		require.NoError(t, os.WriteFile(page, []byte(introduction+marker+tables.String()), 0o644))
		return
	}
	require.Equal(t, tables.String(), written)
}

func TestPropertiesDoWhatTheTableSays(t *testing.T) {
	predicate := settings{"predicates": "p", "predicates.p.type": "RecordIsTombstone"}
	unchanged, _ := mustTranslate(t, predicate, nil)
	for _, s := range sections {
		for _, g := range s.section {
			for entry := range strings.FieldsSeq(g.names) {
				pattern, harmless, _ := strings.Cut(entry, "=")
				name := s.prefix + strings.ReplaceAll(pattern, "*", "x")
				with := func(value string) settings {
					all := connectorWith(predicate)
					all[name] = value
					return all
				}
				switch g.support {
				case honoured:
					require.True(t, strings.HasSuffix(pattern, "*") || isRead(with("1"), name), "nothing reads %s", name)
				case refused:
					_, err := translate(with("other"), nil, config.Default())
					require.ErrorContains(t, err, name+": is not supported")
					cfg, _ := mustTranslate(t, with(harmless), nil)
					require.Equal(t, unchanged, cfg, name)
				case noEffect:
					cfg, connector := mustTranslate(t, with("other"), nil)
					require.Equal(t, unchanged, cfg, name)
					require.Empty(t, connector.Warnings, name)
				}
			}
		}
	}
}

// isRead reports whether the property is consulted in at least one of the configs that make properties matter.
func isRead(base settings, name string) bool {
	const kafka = "org.apache.kafka.connect.transforms."
	for _, context := range []settings{
		{
			"heartbeat.interval.ms": "1", "snapshot.mode": "configuration_based", "transforms.o.predicate": "p", "predicates.p.type": "HasHeaderKey",
			"transforms.o.table.expand.json.payload": "true", "producer.override.security.protocol": "SASL_SSL", "producer.override.sasl.mechanism": "OAUTHBEARER",
			"producer.override.ssl.truststore.location": "x", "producer.override.ssl.keystore.location": "x",
		},
		{"topic.prefix": "", "database.server.name": "old", "transforms.o.type": kafka + "RegexRouter", "value.converter": stringConverter},
		{"transforms.o.type": kafka + "InsertHeader", "predicates.p.type": "TopicNameMatches", "value.converter": "BinaryDataConverter"},
		{"transforms.o.type": "DecodeLogicalDecodingMessageContent"},
	} {
		all := maps.Clone(base)
		maps.Copy(all, context)
		maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
		all[name] = base[name]
		found := translateInto(all, nil, config.Default())
		if !slices.ContainsFunc(found.warnings, func(warning string) bool { return strings.HasPrefix(warning, name+": Debezium ignores") }) {
			return true
		}
	}
	return false
}
