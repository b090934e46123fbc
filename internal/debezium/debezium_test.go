package debezium

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
	"cdc-relay/router/connect"
)

const (
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
)

type settings = map[string]string

func connectorWith(changes settings) settings {
	all := settings{
		"name": "orders", "connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput",
		"database.hostname": "db", "database.user": "dbz", "database.password": "hunter2", "database.dbname": "shop", "topic.prefix": "shop",
		"table.include.list": "public.outbox", "transforms": "o", "transforms.o.type": "io.debezium.transforms.outbox.EventRouter",
		"key.converter": stringConverter, "value.converter": jsonConverter,
	}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return all
}

func mustTranslate(t *testing.T, changes, worker settings) (*config.Config, *Connector) {
	t.Helper()
	cfg := config.Default()
	connector, err := translate(connectorWith(changes), worker, cfg)
	require.NoError(t, err)
	return cfg, connector
}

func write(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func load(t *testing.T, path string) *config.Config {
	t.Helper()
	cfg := config.Default()
	connector, err := Load(path, "testdata/worker.properties", cfg)
	require.NoError(t, err)
	require.Empty(t, connector.Warnings)
	require.Equal(t, "orders", connector.name)
	return cfg
}

func TestEverySpellingGivesTheSameConfig(t *testing.T) {
	want := load(t, "testdata/connector.json")
	require.Equal(t, "postgres://dbz:hunter2@db:6432/shop", want.Postgres)
	require.Equal(t, []string{"one:9092", "two:9092"}, want.Kafka)
	require.Equal(t, []connect.Placement{{Column: "type", In: "header", As: "eventType"}, {Column: "tenant", In: "header"}}, want.Connect.Steps[0].Outbox.Place)
	require.NotNil(t, want.Connect.Steps[0].Outbox.Expand)

	for _, name := range []string{"connector.json", "bare.json", "connector.properties", "strimzi.yaml"} {
		content, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(t, err)
		windows := strings.ReplaceAll(string(content), "\n", "\r\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		require.NoError(t, err)
		shouted := strings.NewReplacer("true", "TRUE", "pgoutput", "PgOutput ").Replace(string(content))
		for i, saved := range []string{string(content), windows, "\ufeff" + windows, utf16, strings.Replace(shouted, ": TRUE", `: "TRUE"`, 1)} {
			require.Equal(t, want, load(t, write(t, name, saved)), "%s, variant %d", name, i)
		}
	}
}

func TestUnusableFiles(t *testing.T) {
	for content, want := range map[string]string{
		"{\n\"a\": 1,\n}":                                 "line 3 is not valid JSON",
		`{"config": {"transforms": []}}`:                  "transforms must be a string",
		`{"config": null}`:                                "config is not a JSON object",
		"kind: KafkaConnect":                              "no resource of kind KafkaConnector",
		"kind: KafkaConnector\n---\nkind: KafkaConnector": "more than one",
		"": "connector.class",
		"connector.class=io.debezium.connector.mysql.MySqlConnector": "replaces only",
		strings.Repeat("#", maxFileSize+1):                           "larger than 1 MiB",
		`{"a":` + strings.Repeat("[", 100_000):                       "not valid JSON",
	} {
		_, err := Load(write(t, "connector", content), "", config.Default())
		require.ErrorContains(t, err, want)
	}
	_, err := Load(write(t, "bare.yaml", `topic.prefix: "quoted"`), "", config.Default())
	require.ErrorContains(t, err, "no resource of kind KafkaConnector")
}

func TestRefusalsNameTheProperty(t *testing.T) {
	for property, value := range (settings{
		"value.converter":                                "io.confluent.connect.avro.AvroConverter",
		"key.converter":                                  "",
		"key.converter.converter.encoding":               "UTF-16",
		"transforms.o.type":                              "com.example.Own",
		"transforms.o.route.topic.regex":                 "(?!x).*",
		"transforms.o.predicate":                         "undeclared",
		"transforms.o.table.fields.additional.placement": "type:body",
		"transforms":                                     "",
		"table.include.list":                             `public\.(o)\1`,
		"table.exclude.list":                             "both",
		"topic.prefix":                                   "",
		"time.precision.mode":                            "structured",
		"snapshot.include.collection.list":               "public.other",
		"snapshot.mode":                                  "custom",
		"provide.transaction.metadata":                   "true",
		"column.mask.with.5.chars":                       "public.outbox.payload",
		"producer.override.partitioner.class":            "com.example.Own",
		"heartbeat.interval.ms":                          "10s",
		"database.user":                                  "${env:CDC_TEST_UNSET}",
		"database.password":                              "${secrets:ns/name:key}",
		"max.batch.size":                                 "${file:/no/such/file:key}",
	}) {
		cfg := config.Default()
		_, err := translate(connectorWith(settings{property: value}), nil, cfg)
		require.ErrorContains(t, err, property+": ")
		require.Nil(t, cfg.Connect)
	}
	_, err := translate(connectorWith(settings{"plugin.name": ""}), nil, config.Default())
	require.ErrorContains(t, err, "pg_create_logical_replication_slot")
}

func TestWhatDebeziumIgnoresGetsAWarning(t *testing.T) {
	cfg, connector := mustTranslate(t, settings{
		"transforms.o.route.by.feild": "x", "transforms.unlisted.type": "com.example.Own", "table.whitelist": "public.old",
		"value.converter": "", "value.converter.schemas.enable": "false", "provide.transaction.metadata": "false", "tasks.max": "1",
	}, settings{"value.converter": jsonConverter, "group.id": "connect"})
	require.True(t, cfg.Connect.Value.Schemas)
	require.Len(t, connector.Warnings, 4)
	for _, part := range []string{"nearest that it knows is transforms.o.route.by.field", "unlisted.type: ", "whitelist: ", "schemas.enable: "} {
		require.Contains(t, strings.Join(connector.Warnings, "\n"), part)
	}
}

func TestAConverterComesWholeFromOneFile(t *testing.T) {
	worker := settings{"key.converter": jsonConverter, "key.converter.schemas.enable": "false", "value.converter": jsonConverter, "value.converter.schemas.enable": "false"}
	cfg, _ := mustTranslate(t, settings{"key.converter": ""}, worker)
	require.Equal(t, connect.Converter{Format: "json"}, cfg.Connect.Key)
	require.Equal(t, connect.Converter{Format: "json", Schemas: true}, cfg.Connect.Value)
}

func TestProviders(t *testing.T) {
	const password = " p@ss:/w+rd%é?#"
	t.Setenv("CDC_TEST_HOST", "primary")
	secret := write(t, "password", password)
	cfg, _ := mustTranslate(t, settings{
		"database.hostname": "${env:CDC_TEST_HOST}.internal,::1",
		"database.user":     "${vault:" + write(t, "db.properties", "user = rélay\r\n") + ":user}",
		"database.password": "${dir:" + filepath.Dir(secret) + ":password}",
		"database.sslmode":  "DISABLE",
	}, settings{
		"config.providers.vault.class":     "org.apache.kafka.common.config.provider.FileConfigProvider",
		"listeners.https.ssl.key.password": "${secrets:unused}",
	})
	server, err := pgconn.ParseConfig(cfg.Postgres)
	require.NoError(t, err)
	require.Equal(t, []string{"primary.internal", "::1", "rélay", password}, []string{server.Host, server.Fallbacks[0].Host, server.User, server.Password})
}

func TestAnOverriddenReferenceNeedNotResolve(t *testing.T) {
	const secret = "${secrets:shop/db:key}"
	connector := connectorWith(settings{"database.password": secret, "database.dbname": secret})
	worker := settings{
		"bootstrap.servers": secret, "security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN",
		"sasl.jaas.config": `PlainLoginModule required username="relay" password="` + secret + `";`,
	}
	cfg := config.Default()
	cfg.Postgres, cfg.Kafka, cfg.KafkaPasswordFile = "postgres://db/other", []string{"given:9092"}, "password"
	_, err := translate(connector, worker, cfg)
	require.NoError(t, err)
	require.Equal(t, []string{"other", "relay"}, []string{cfg.Connect.Database, cfg.KafkaUser})

	cfg = config.Default()
	cfg.PostgresPasswordFile = "password"
	_, err = translate(connector, worker, cfg)
	require.NotContains(t, err.Error(), "database.password")
	for _, property := range []string{"database.dbname", "bootstrap.servers", "sasl.jaas.config"} {
		require.ErrorContains(t, err, property+": cannot resolve")
	}
}

func TestExactlyOnceFollowsBothFiles(t *testing.T) {
	for _, c := range []struct {
		worker, connector string
		want              bool
	}{
		{"", "", false}, {"disabled", "requested", false}, {"preparing", "requested", false},
		{"enabled", "", true}, {"ENABLED", "requested", true}, {"enabled", "required", true}, {"", "required", true},
	} {
		cfg, _ := mustTranslate(t, settings{"exactly.once.support": c.connector}, settings{"exactly.once.source.support": c.worker})
		require.Equal(t, c.want, cfg.ExactlyOnce, "%+v", c)
	}
}

func TestSettingsOfTheRelay(t *testing.T) {
	cfg, connector := mustTranslate(t, settings{
		"heartbeat.interval.ms": "5000", "heartbeat.action.query": "SELECT 1", "snapshot.mode": "never", "publication.autocreate.mode": "disabled",
		"producer.override.compression.type": "zstd", "slot.name": "own",
	}, settings{"producer.compression.type": "lz4", "exactly.once.source.support": "enabled", "bootstrap.servers": "a:1", "producer.bootstrap.servers": "b:1"})
	require.Empty(t, connector.Warnings)
	require.Equal(t,
		[]any{5 * time.Second, "SELECT 1", "none", false, "zstd", "own", "dbz_publication", true, []string{"b:1"}},
		[]any{cfg.HeartbeatInterval, cfg.HeartbeatQuery, cfg.Backfill, cfg.CreatePublication, cfg.Compression, cfg.Slot, cfg.Publication, cfg.ExactlyOnce, cfg.Kafka})
}

func TestSecurity(t *testing.T) {
	const scram = `org.apache.kafka.common.security.scram.ScramLoginModule required username="relay" password="a\"b;c=d";`
	for name, c := range map[string]struct {
		connector, worker settings
		want              config.Security
	}{
		"the worker's own": {nil,
			settings{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-512", "sasl.jaas.config": scram},
			config.Security{KafkaPlaintext: true, KafkaSASL: "SCRAM-SHA-512", KafkaUser: "relay", KafkaPassword: `a"b;c=d`}},
		"not on other brokers": {settings{"producer.override.bootstrap.servers": "other:9092"},
			settings{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.jaas.config": scram},
			config.Security{}},
		"stores": {settings{"producer.override.ssl.keystore.location": "own.p12", "producer.override.ssl.keystore.password": "k"},
			settings{
				"producer.security.protocol": "SSL", "producer.ssl.truststore.location": "ca.jks", "producer.ssl.truststore.password": "t",
				"producer.ssl.keystore.location": "${secrets:unused}", "producer.ssl.endpoint.identification.algorithm": "",
			},
			config.Security{KafkaTLS: true, KafkaCA: "ca.jks", KafkaCAPassword: "t", KafkaCert: "own.p12", KafkaKeyPassword: "k", KafkaAnyHostname: true}},
		"OAuth": {nil,
			settings{
				"producer.security.protocol": "SASL_SSL", "producer.sasl.mechanism": "OAUTHBEARER", "producer.sasl.oauthbearer.token.endpoint.url": "https://idp/token",
				"producer.sasl.login.callback.handler.class": "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
				"producer.sasl.jaas.config":                  "OAuthBearerLoginModule required clientId='id' clientSecret='s' scope=write extension_pool='p';",
			},
			config.Security{
				KafkaTLS: true, KafkaSASL: "OAUTHBEARER", KafkaUser: "id", KafkaPassword: "s", KafkaOAuthURL: "https://idp/token",
				KafkaOAuthScope: "write", KafkaOAuthExtension: []string{"pool=p"},
			}},
	} {
		cfg, connector := mustTranslate(t, c.connector, c.worker)
		require.Equal(t, c.want, cfg.Security, name)
		require.Empty(t, connector.Warnings, name)
	}
	for _, mechanism := range []string{"", "GSSAPI", "AWS_MSK_IAM"} {
		_, err := translate(connectorWith(nil), settings{"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism}, config.Default())
		require.ErrorContains(t, err, "sasl.mechanism: ")
	}
}

func TestConfigOfDebezium1(t *testing.T) {
	cfg, _ := mustTranslate(t, settings{"topic.prefix": "", "table.include.list": "", "database.server.name": "old", "table.whitelist": "a.b"}, nil)
	require.Equal(t, []any{"old", []string{"a.b"}, false}, []any{cfg.Connect.Server, cfg.Connect.Tables.Include, cfg.Connect.ContextHeaders})
}

func TestPrintedConfigHasNoSecrets(t *testing.T) {
	var printed bytes.Buffer
	require.NoError(t, load(t, "testdata/connector.json").Print(&printed))
	require.Contains(t, printed.String(), "route-column: aggregatetype")
	require.NotContains(t, printed.String(), "hunter2")
}

func TestRESTAnswersLikeKafkaConnect(t *testing.T) {
	_, connector := mustTranslate(t, settings{
		"own.thing": "hunter2", "producer.override.sasl.jaas.config": "hunter2", "transforms.unlisted.key": "hunter2",
		"notification.http.headers": "Authorization: hunter2", "value.converter.auth": "hunter2", "tasks.max": "1",
	}, nil)
	state := relay.State{Role: relay.Leader}
	call := func(method, path string) (int, string) {
		response := httptest.NewRecorder()
		connector.Handler(func() relay.State { return state }).ServeHTTP(response, httptest.NewRequest(method, path, nil))
		require.NotContains(t, response.Body.String(), "hunter2")
		return response.Code, response.Body.String()
	}
	get := func(path string) string {
		status, body := call(http.MethodGet, path)
		require.Equal(t, http.StatusOK, status)
		require.True(t, json.Valid([]byte(body)))
		return body
	}
	require.JSONEq(t, `["orders"]`, get("/connectors"))
	require.JSONEq(t, `["orders"]`, get("/connectors/"))
	require.Contains(t, get("/connectors/orders"), `"database.password":"********"`)
	require.Contains(t, get("/connectors?expand=info&expand=status"), `"topic.prefix":"shop"`)
	require.Contains(t, get("/connectors/orders/config"), `"tasks.max":"1"`)
	const worker = `"worker_id": "example.com", "version": "3.7.1.Final"`
	require.JSONEq(t, `{"name": "orders", "type": "source", "connector": {"state": "RUNNING", `+worker+`}, "tasks": [{"id": 0, "state": "RUNNING", `+worker+`}]}`,
		get("/connectors/orders/status"))

	state = relay.State{Role: relay.Halted, Problems: []relay.Problem{{Cause: relay.CauseGap, Message: "the slot is gone"}}}
	require.JSONEq(t, `{"id": 0, "state": "FAILED", "trace": "the slot is gone", `+worker+`}`, get("/connectors/orders/tasks/0/status"))
	status, _ := call(http.MethodGet, "/connectors/other/status")
	require.Equal(t, http.StatusNotFound, status)
	status, _ = call(http.MethodDelete, "/connectors/orders")
	require.Equal(t, http.StatusMethodNotAllowed, status)
}
