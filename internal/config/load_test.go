package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/router"
)

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "relay.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func mustLoad(t *testing.T, sources Sources) *Config {
	t.Helper()
	cfg, warnings, mistakes := Load(sources)
	require.Empty(t, mistakes)
	require.Empty(t, warnings)
	return cfg
}

func TestFlagsWinOverVariablesOverTheFileOverDebezium(t *testing.T) {
	cfg := mustLoad(t, Sources{
		Flags: map[string][]string{"slot": {"overridden", "flag"}, "failover-slot": {"true"}, "table": {`a,"b,c"`, "d"}},
		Environ: []string{
			"CDC_RELAY_SLOT=variable", "CDC_RELAY_PUBLICATION=variable", "CDC_RELAY_TABLE=variable", "CDC_RELAY_TOPIC=",
			"CDC_RELAY_CONFIG=" + writeFile(t, "{debezium: c.json, slot: file, publication: file, topic: file, failover-slot: no}"),
		},
		Translate: func(cfg *Config) error {
			require.Equal(t, "c.json", cfg.Debezium)
			cfg.Postgres, cfg.Slot, cfg.Publication, cfg.Topic = "dbname=shop", "debezium", "debezium", "debezium"
			return nil
		},
	})
	require.Equal(t, []string{"flag", "variable", "file", "shop.flag"}, []string{cfg.Slot, cfg.Publication, cfg.Topic, cfg.Name})
	require.Equal(t, []string{"a", `"b,c"`, "d"}, cfg.Table)
	require.True(t, cfg.FailoverSlot, "a flag wins even when it repeats the default")
	require.Equal(t, 10*time.Second, cfg.HeartbeatInterval)
}

func TestAllMistakesAreReportedTogether(t *testing.T) {
	path := writeFile(t, `kafak: a:1
compression: zst
slot: Orders
Slot: again
topic: {aggregatetype}
tables:
  - name: a
    key-colum: b
  - topic: c
topic-groups: [{partitions: many}]
name: a/b
`)
	_, _, mistakes := Load(Sources{
		File:      path,
		Flags:     map[string][]string{"stall-timeout": {"10"}, "kafka": {"broker"}, "topic-partitions": {"-2"}, "debezium": {"c.json"}},
		Environ:   []string{"CDC_RELAY_KAFAK=a:1", "CDC_RELAY_EXACTLY_ONCE=perhaps"},
		Translate: func(*Config) error { return errors.New("c.json: not JSON") },
	})
	want := []string{
		"CDC_RELAY_KAFAK: unknown variable; the nearest is CDC_RELAY_KAFKA",
		":1: kafak: unknown setting; the nearest is kafka",
		`:2: compression: "zst" is not one of none, gzip, snappy, lz4, zstd; the nearest is zstd`,
		":4: Slot: already set on line 3",
		":5: topic: expected one value; put it in quotes",
		":8: tables[0].key-colum: unknown setting; the nearest is key-column",
		`:10: topic-groups[0].partitions: "many" is not a whole number`,
		`CDC_RELAY_EXACTLY_ONCE: "perhaps" is neither true nor false`,
		`--stall-timeout: "10" is not a duration`,
		"c.json: not JSON",
		"topic-partitions: -2 is below the minimum, -1",
		`slot: "Orders" must be`,
		`name: "a/b" becomes part of a topic's name`,
		`kafka: "broker" is not HOST:PORT`,
		"tables[1]: has no name",
	}
	for _, text := range want {
		require.ErrorContains(t, mistakes, text)
	}
	require.Len(t, mistakes, len(want))
}

func TestForeignVariablesAreNoMistakes(t *testing.T) {
	_, warnings, mistakes := Load(Sources{Environ: []string{
		"CDC_RELAY_PORT=tcp://10.0.0.1:9654", "CDC_RELAY_SERVICE_HOST=10.0.0.1", "CDC_RELAY_METRICS_PORT_9654_TCP_ADDR=10.0.0.1",
		"CDC_RELAY_DB_SECRET=hunter2",
	}})
	require.Empty(t, mistakes)
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "CDC_RELAY_DB_SECRET")
	require.NotContains(t, warnings[0], "hunter2")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "kafka: [a:1, b:2]\nmax-dead-letters: 5\ncompression: zstd\nexactly-once: true\nbuffer-size: 1MiB\nheartbeat-interval: 0s\n"
	want := mustLoad(t, Sources{File: writeFile(t, clean)})
	require.Equal(t, Size(1<<20), want.BufferSize)
	require.Zero(t, want.HeartbeatInterval)
	for name, content := range map[string]string{
		"Windows":   "\ufeff" + strings.ReplaceAll(clean, "\n", "  \r\n"),
		"UTF-16":    "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"documents": "---\n" + clean + "slot:\n---\n",
		"spellings": "Kafka: ' a:1, b:2,'\nmax_dead_letters: '5'\nCOMPRESSION: ZSTD\nexactlyOnce: Yes\nbuffer-size: 1 mib\nheartbeat-interval: 0\n",
	} {
		require.Equal(t, want, mustLoad(t, Sources{File: writeFile(t, content)}), name)
	}
}

func TestAnchorsShareARule(t *testing.T) {
	cfg := mustLoad(t, Sources{File: writeFile(t, "tables:\n  - &a {name: a, topic: t}\n  - {name: b, <<: *a}\n")})
	require.Equal(t, router.TableRule{Name: "b", Rule: router.Rule{Topic: "t"}}, cfg.Tables[1])
}

func TestUnusableFiles(t *testing.T) {
	for content, want := range map[string]string{
		"just text":                        "expected lines of the form name: value",
		"slot: a\n---\nslot: b\n":          "second YAML document",
		"slot: [a\n":                       "line 1",
		strings.Repeat("#", maxFileSize+1): "larger than 1MiB",
		"tables: [&a {name: a, <<: *a}]":   "more than 20000 values",
		fmt.Sprintf("tables: [&a {name: a, header: [%s]}, %s]", strings.Repeat("a=b,", 5000), strings.Repeat("*a,", 5000)): "more than 20000 values",
	} {
		_, _, mistakes := Load(Sources{File: writeFile(t, content)})
		require.ErrorContains(t, mistakes, want)
	}
	_, _, mistakes := Load(Sources{File: "absent.yaml"})
	require.EqualError(t, mistakes, "absent.yaml: no such file or directory")
}

func TestDefaultNameFitsATopicAndKeepsDatabasesApart(t *testing.T) {
	name := func(postgres string) string {
		return mustLoad(t, Sources{Flags: map[string][]string{"postgres": {postgres}}}).Name
	}
	require.Equal(t, "shop.cdc_relay", name("postgres://relay@a:1,b:2/shop"))
	require.Regexp(t, `^my_shop-[0-9a-f]{8}\.cdc_relay$`, name("dbname='my shop'"))
	require.NotEqual(t, name("dbname='my shop'"), name("dbname='my+shop'"))
}

func TestPrintedConfigLoadsAgain(t *testing.T) {
	cfg := mustLoad(t, Sources{File: writeFile(t, `
postgres: postgres://relay@db/shop
kafka: a:1
failover-slot: false
listen: ""
buffer-size: 1234567
header: ["a=1, 2", "b={id}"]
tables: [{name: '"Outbox"', topic: "{type}"}]
topic-groups: [{include: [".*"], partitions: 3, config: {retention.ms: 1000}}]
`)})
	var printed strings.Builder
	require.NoError(t, cfg.Print(&printed))
	require.Equal(t, cfg, mustLoad(t, Sources{File: writeFile(t, printed.String())}))
}

func TestPasswordsAreNeverShown(t *testing.T) {
	for connection, want := range map[string]string{
		"postgres://u:hunter2@a:1,b:2/shop":                          "postgres://u@a:1,b:2/shop",
		"postgres://u:hun@t/er#2?x@db/shop":                          "postgres://u@db/shop",
		"postgres://u:hunter2%zz@db/shop":                            "postgres://u@db/shop",
		"postgres://u:hunter2@db:port/shop":                          "postgres://u@db:port/shop",
		"postgres://db:1/shop?pass%77ord=hun@ter2&sslmode=nonsense":  "postgres://db:1/shop?sslmode=nonsense",
		"postgres://db:1/shop?user=u@server&sslpassword=hunter2":     "postgres://db:1/shop?user=u@server",
		"jdbc:postgresql://db/shop?password=hunter2":                 "jdbc:postgresql://db/shop",
		`host=db password = 'hun \' ter2' user=u`:                    "host=db user=u",
		`host=db password=hun\ ter2 application_name='password=abc'`: "host=db application_name='password=abc'",
		"host=db password='hunter2":                                  "host=db",
		"host=db password=hun ter2":                                  "host=db",
		"Host=db;Password=hunter2":                                   "Host=db;",
		"u:hunter2@db/shop":                                          "u@db/shop",
	} {
		require.Equal(t, want, WithoutPassword(connection))
		cfg, _, mistakes := Load(Sources{Flags: map[string][]string{"postgres": {connection}}})
		var printed strings.Builder
		require.NoError(t, cfg.Print(&printed))
		require.NotRegexp(t, "hun|ter2", printed.String()+mistakes.Error())
	}
	for _, setting := range Settings() {
		if setting.secret() {
			cfg := Default()
			require.NoError(t, setting.set(reflect.ValueOf(cfg).Elem(), "hunter2"))
			var printed strings.Builder
			require.NoError(t, cfg.Print(&printed))
			require.NotContains(t, printed.String(), "hunter2")
			require.Contains(t, printed.String(), setting.Variable())
		}
	}
}
