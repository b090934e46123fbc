//go:build full

package ops

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"cdc-relay/test/rig"
)

type prometheus struct {
	*rig.Process
	t    *testing.T
	addr string
}

// startPrometheus runs the shipped config and rules, with shorter intervals, on the given copies.
func startPrometheus(t *testing.T, copies ...*rig.Relay) *prometheus {
	var targets []string
	for _, relay := range copies {
		targets = append(targets, `"`+relay.Addr+`"`)
	}
	config := strings.NewReplacer(
		`"relay:9654"`, strings.Join(targets, ","), ": 5s", ": 2s", "rules.yml", rig.RepoPath(t, "deploy/prometheus/rules.yml"),
	).Replace(readRepoFile(t, "deploy/prometheus/prometheus.yml"))
	addr := rig.FreeAddr(t)
	return &prometheus{t: t, addr: addr, Process: rig.StartProcess(t, exec.Command("prometheus",
		"--config.file", rig.WriteFile(t, "prometheus.yml", config), "--storage.tsdb.path", rig.TempDir(t), "--web.listen-address", addr))}
}

// query returns the series of an instant query, and none while the server starts.
func (p *prometheus) query(expression string) []gjson.Result {
	response, err := http.PostForm("http://"+p.addr+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(p.t, err)
	require.NotEqual(p.t, "error", gjson.GetBytes(body, "status").Str, "%s: %s", expression, body)
	return gjson.GetBytes(body, "data.result").Array()
}

func (p *prometheus) waitFor(expression string) (series []gjson.Result) {
	p.Eventually("Prometheus has "+expression, func() bool {
		time.Sleep(100 * time.Millisecond)
		series = p.query(expression)
		return len(series) > 0 && series[0].Get("value.1").Str != "NaN"
	})
	return series
}

// startLoad commits about 200 events a second until the returned function is called.
func startLoad(t *testing.T, env *rig.Env) (stop func()) {
	stopping, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		var err error
		for err == nil && stopping.Err() == nil {
			_, err = env.DB.Pool.Exec(t.Context(), `
				INSERT INTO outbox (aggregatetype, aggregateid, payload)
				SELECT $1, n, jsonb_build_object('note', repeat('x', 500)) FROM generate_series(1, 10) n`, env.Name)
			time.Sleep(50 * time.Millisecond)
		}
		done <- err
	}()
	return func() {
		cancel()
		require.NoError(t, <-done)
	}
}

func TestFullAlertRules(t *testing.T) {
	t.Parallel()
	rig.Output(t, exec.Command("promtool", "check", "config", rig.RepoPath(t, "deploy/prometheus/prometheus.yml")))
	rig.Output(t, exec.Command("promtool", "test", "rules", "testdata/rules_test.yml"))

	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(readRepoFile(t, "deploy/prometheus/rules.yml")), &file))
	require.NotEmpty(t, file.Groups[0].Rules)
	for _, rule := range file.Groups[0].Rules {
		page, anchor, _ := strings.Cut(rule.Annotations["runbook"], "#")
		require.Equal(t, strings.ToLower(rule.Alert), anchor)
		require.Contains(t, readRepoFile(t, page), "\n### "+rule.Alert+"\n")
		require.Contains(t, rule.Annotations["summary"], "$labels.relay")
		require.Contains(t, readRepoFile(t, "test/ops/testdata/rules_test.yml"), "alertname: "+rule.Alert)
	}
}

func TestFullAlertFiresInAKafkaOutageAndClears(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.StartKafka(t, rig.KafkaOptions{Kind: rig.RealKafka}))
	// The leader lets go of the slot before the alert is due, so the age must outlive its term.
	flags := []string{"--heartbeat-interval", "1s", "--wal-budget", "100GB", "--stall-timeout", "20s"}
	leader := env.StartStreaming(flags...)
	server := startPrometheus(t, leader, env.Start(flags...))
	stopLoad := startLoad(t, env)
	server.waitFor("sum(rate(cdc_relay_events_published_total[1m])) > 0")
	requireEveryPanelHasData(t, server, env.Name)
	require.Empty(t, server.query(`ALERTS{alertstate="firing"}`))

	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(waitStatus(leader, "/metrics", http.StatusOK))
	rig.Output(t, lint)

	const late = `ALERTS{alertname="CDCRelayEventsLate",alertstate="firing"}`
	env.Kafka.KillBroker(0)
	alerts := server.waitFor(late)
	require.Len(t, alerts, 1)
	require.Equal(t, env.Name, alerts[0].Get("metric.relay").Str)
	server.waitFor("count(cdc_relay_slot_lag_bytes > 500000) == 2")
	server.waitFor("count(cdc_relay_slot_retained_wal_bytes > 500000) == 2")
	server.waitFor("count(cdc_relay_pending_events > 500) == 2")

	env.Kafka.StartBroker(0)
	server.waitFor("max(cdc_relay_oldest_unpublished_age_seconds) < 10")
	stopLoad()
	server.waitFor("absent(" + late + ")")
	server.waitFor("max(cdc_relay_slot_lag_bytes) < 500000")
	env.WaitConfirmed()
	require.Subset(t, uniqueIDs(rig.IDs(env.Kafka.Records(t, env.Topic))), uniqueIDs(rig.Values[string](env.DB, "SELECT id::text FROM outbox")))
}

func uniqueIDs(ids []string) map[string]bool {
	set := map[string]bool{}
	for _, id := range ids {
		set[id] = true
	}
	return set
}

func requireEveryPanelHasData(t *testing.T, server *prometheus, name string) {
	dashboard := readRepoFile(t, "deploy/grafana/dashboards/cdc-relay.json")
	require.True(t, gjson.Valid(dashboard))
	require.Equal(t, "table", gjson.Get(dashboard, "panels.0.type").Str)
	variables := strings.NewReplacer("$relay", name, "$__rate_interval", "1m")
	for _, panel := range gjson.Get(dashboard, "panels").Array() {
		expressions := panel.Get("targets.#.expr").Array()
		require.NotEmpty(t, expressions)
		for _, expression := range expressions {
			series := server.waitFor(variables.Replace(expression.Str))
			require.Equal(t, name, series[0].Get("metric.relay").Str, expression.Str)
		}
	}
}
