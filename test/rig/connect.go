package rig

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"cdc-relay/router/connect"
)

// ConnectJars returns the directory of Kafka Connect's and Debezium's jars.
func ConnectJars(t T) string {
	t.Helper()
	return MavenJars(t, "connect-"+connect.DebeziumVersion,
		"org.apache.kafka:connect-runtime:"+KafkaVersion,
		"org.apache.kafka:connect-json:"+KafkaVersion,
		"org.apache.kafka:connect-transforms:"+KafkaVersion,
		"io.debezium:debezium-connector-postgres:"+connect.DebeziumVersion,
		"org.slf4j:slf4j-simple:1.7.36")
}

// ConnectOptions describes a Kafka Connect worker.
type ConnectOptions struct {
	Brokers    string
	Properties map[string]string // worker properties, which win over the rig's
	JVMFlags   []string          // instead of QuickJVM
	// Distributed keeps configs and offsets in Kafka, as exactly-once needs. Otherwise the worker is standalone.
	Distributed bool
	// Connectors are created as a standalone worker starts. Each needs a name.
	Connectors []map[string]string
}

// Connect is a Kafka Connect worker with Debezium's PostgreSQL connector.
type Connect struct {
	*Process
	URL        string // of the REST API
	WorkerFile string // for the relay's --worker

	t T
}

// StartConnect starts a worker, and waits until it serves.
// Its default converters are those of Debezium's image: JSON with schemas.
func StartConnect(t T, options ConnectOptions) *Connect {
	t.Helper()
	c := LaunchConnect(t, options)
	c.Eventually("Kafka Connect serves", func() bool {
		status, _ := c.Request(http.MethodGet, "/health", nil)
		return status == http.StatusOK
	})
	return c
}

// LaunchConnect starts a worker and does not wait.
func LaunchConnect(t T, options ConnectOptions) *Connect {
	t.Helper()
	dir, name := TempDir(t), UniqueName("connect")
	c := &Connect{t: t, URL: "http://" + FreeAddr(t)}
	settings := map[string]string{
		"bootstrap.servers": options.Brokers,
		"listeners":         c.URL,
		"key.converter":     "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":   "org.apache.kafka.connect.json.JsonConverter",
		"plugin.discovery":  "service_load",
	}
	mainClass := "org.apache.kafka.connect.cli.ConnectStandalone"
	if options.Distributed {
		mainClass, settings["group.id"] = "org.apache.kafka.connect.cli.ConnectDistributed", name
		for _, store := range []string{"config", "offset", "status"} {
			settings[store+".storage.topic"], settings[store+".storage.replication.factor"] = name+"-"+store, "-1"
		}
		settings["offset.storage.partitions"], settings["status.storage.partitions"] = "1", "1"
	} else {
		settings["offset.storage.file.filename"] = filepath.Join(dir, "offsets")
	}
	maps.Copy(settings, options.Properties)
	c.WorkerFile = WriteProperties(t, settings)

	flags, args := options.JVMFlags, []string{mainClass, c.WorkerFile}
	if flags == nil {
		flags = QuickJVM
	}
	for _, connector := range options.Connectors {
		args = append(args, WriteProperties(t, connector))
	}
	common := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=" + dir, "-Duser.timezone=UTC"}
	cmd := Java(ConnectJars(t), slices.Concat(common, flags), args...)
	cmd.Path, cmd.Err = filepath.Join(recentJDK(t), "bin", "java"), nil
	cmd.Args[0] = cmd.Path
	c.Process = StartProcess(t, cmd)
	return c
}

var javaVersion = regexp.MustCompile(`JAVA_VERSION="(\d+)`)

// recentJDK returns the home of Java 21 or later, as in Debezium's image. Older ones print some doubles otherwise.
func recentJDK(t T) string {
	installed, _ := filepath.Glob("/usr/lib/jvm/*")
	for _, home := range append([]string{os.Getenv("JAVA_HOME")}, installed...) {
		release, _ := os.ReadFile(filepath.Join(home, "release"))
		if match := javaVersion.FindSubmatch(release); match != nil {
			if major, _ := strconv.Atoi(string(match[1])); major >= 21 {
				return home
			}
		}
	}
	return Conda(t, "openjdk-25", "openjdk=25")
}

// OutboxConnector returns the config of a connector that routes the database's outbox table with Debezium's defaults.
// The name is also its slot and its topic prefix.
func OutboxConnector(db *Database, name string) map[string]string {
	return map[string]string{
		"name":                   name,
		"connector.class":        "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname":      "127.0.0.1",
		"database.port":          strconv.Itoa(db.Server.Port),
		"database.user":          "postgres",
		"database.password":      "unchecked-password",
		"database.dbname":        db.Name,
		"plugin.name":            "pgoutput",
		"slot.name":              name,
		"topic.prefix":           name,
		"table.include.list":     "public.outbox",
		"transforms":             "outbox",
		"transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
	}
}

// WriteConnector writes a connector's config as the REST API takes it, and returns the path for the relay's --debezium.
func WriteConnector(t T, config map[string]string) string {
	t.Helper()
	text, err := json.Marshal(map[string]any{"name": config["name"], "config": config})
	require.NoError(t, err)
	return WriteFile(t, "connector.json", string(text))
}

// Request calls the REST API. The status is zero if there was no answer.
func (c *Connect) Request(method, path string, body any) (status int, answer string) {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, c.URL+path, bytes.NewReader(text))
	require.NoError(c.t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: Timeout}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ = io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (c *Connect) must(t T, method, path string, body any) {
	t.Helper()
	var status int
	var answer string
	Eventually(t, "the worker is not rebalancing", func() bool {
		status, answer = c.Request(method, path, body)
		return status != http.StatusConflict
	})
	require.True(t, status/100 == 2, "%s %s: %d %s", method, path, status, answer)
}

// Create creates the connector that the config names, or changes its config. It does not wait for the task.
func (c *Connect) Create(t T, config map[string]string) {
	t.Helper()
	c.must(t, http.MethodPut, "/connectors/"+config["name"]+"/config", config)
}

// StopConnector stops a connector's task, which commits its offsets, and keeps the connector.
func (c *Connect) StopConnector(t T, name string) {
	t.Helper()
	c.must(t, http.MethodPut, "/connectors/"+name+"/stop", nil)
}

// Resume starts a stopped connector.
func (c *Connect) Resume(t T, name string) {
	t.Helper()
	c.must(t, http.MethodPut, "/connectors/"+name+"/resume", nil)
}

// Delete removes a connector. Its offsets and its slot stay.
func (c *Connect) Delete(t T, name string) {
	t.Helper()
	c.must(t, http.MethodDelete, "/connectors/"+name, nil)
}

// WaitFor waits until condition holds, and fails at once with the trace if the connector's task fails first.
func (c *Connect) WaitFor(t T, name, what string, condition func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		if condition() {
			return true
		}
		_, status := c.Request(http.MethodGet, "/connectors/"+name+"/status", nil)
		require.NotContains(t, status, `"state":"FAILED"`)
		return false
	})
}
