package packages_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"cdc-relay/test/rig"
)

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type container struct {
	Args  []string
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Mounts    []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

// object holds what the test needs of a ConfigMap or a Deployment.
type object struct {
	Kind string
	Data map[string]string
	Spec struct {
		Replicas int
		Template struct {
			Spec struct{ Containers []container }
		}
	}
}

func readManifest(t *testing.T) map[string]object {
	decoder := yaml.NewDecoder(strings.NewReader(read(t, rig.RepoPath(t, "deploy", "kubernetes", "cdc-relay.yaml"))))
	for byKind := map[string]object{}; ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return byKind
		}
		require.NoError(t, err)
		byKind[o.Kind] = o
	}
}

// startPod moves the container's mounts to temporary directories, and its port to a free one.
func startPod(t *testing.T, env *rig.Env, c container, files map[string]map[string]string) *rig.Relay {
	addr := rig.FreeAddr(t)
	moves := []string{fmt.Sprintf(":%d", c.Ports[0].Number), addr}
	dirs := map[string]string{}
	for _, mount := range c.Mounts {
		dirs[mount.Name] = t.TempDir()
		moves = append(moves, mount.Path, dirs[mount.Name])
	}
	moved := strings.NewReplacer(moves...)
	for volume, dir := range dirs {
		for name, content := range files[volume] {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(moved.Replace(content)), 0o600))
		}
	}
	args := strings.Fields(moved.Replace(strings.Join(c.Args, " ")))
	return &rig.Relay{Process: rig.StartProcess(t, in(t.TempDir(), rig.RelayBinary(t), env.Args(args...)...)), Addr: addr}
}

func TestKubernetesManifest(t *testing.T) {
	t.Parallel()
	manifest, env := readManifest(t), rig.NewEnv(t)
	deployment := manifest["Deployment"].Spec
	c := deployment.Template.Spec.Containers[0]
	require.Equal(t, 2, deployment.Replicas)
	require.Equal(t, []string{c.Ports[0].Name, c.Ports[0].Name}, []string{c.Liveness.HTTPGet.Port, c.Readiness.HTTPGet.Port})
	files := map[string]map[string]string{"config": manifest["ConfigMap"].Data, "secrets": {"postgres-password": "secret"}}
	passes := func(pod *rig.Relay, p probe) bool {
		status, _ := pod.Get(p.HTTPGet.Path)
		return status == http.StatusOK
	}
	startReady := func() *rig.Relay {
		pod := startPod(t, env, c, files)
		pod.Eventually("the pod is ready", func() bool { return passes(pod, c.Readiness) })
		require.True(t, passes(pod, c.Liveness))
		return pod
	}

	// A rolling update starts a new pod, and stops an old one only when that is ready.
	pods := []*rig.Relay{startReady(), startReady()}
	var ids []string
	for i, old := range pods {
		pods[i] = startReady()
		require.Zero(t, old.Stop())
		ids = append(ids, env.Insert("key", "{}"))
		require.Equal(t, ids, rig.IDs(env.Kafka.WaitRecords(t, len(ids), env.Topic)))
	}

	env.DB.Exec("ALTER PUBLICATION cdc_relay DROP TABLE outbox; ALTER PUBLICATION cdc_relay ADD TABLE outbox")
	for _, pod := range pods {
		pod.WaitLog("halted")
	}
	env.Insert("key", "{}")
	for _, pod := range pods {
		status, reason := pod.Get(c.Readiness.HTTPGet.Path)
		require.Equal(t, http.StatusServiceUnavailable, status)
		require.Contains(t, reason, "events may be missing")
		require.True(t, passes(pod, c.Liveness))
		pod.WaitMetric("cdc_relay_slot_lag_bytes", func(lag float64) bool { return lag > 0 })
		require.Equal(t, 3, pod.Stop())
	}
	require.Equal(t, ids, rig.IDs(env.Kafka.Records(t, env.Topic)))
}

func TestSystemdUnitsCommand(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	unit := read(t, rig.RepoPath(t, "deploy", "systemd", "cdc-relay.service"))
	file := rig.WriteFile(t, "relay.yaml", fmt.Sprintf("postgres: %s\nkafka: %s\nslot: %s\nlisten: ''\n", env.PostgresURL, env.Brokers, env.Name))
	command := regexp.MustCompile(`(?m)^ExecStart=\S+ (.*)`).FindStringSubmatch(unit)[1]
	requireRelays(t, env, rig.RelayBinary(t), strings.Fields(strings.Replace(command, "/etc/cdc-relay/relay.yaml", file, 1))...)
}

func TestDocsNameNoInstallAddress(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(rig.RepoPath(t, "docs", "*.md"))
	require.NoError(t, err)
	atTop, err := filepath.Glob(rig.RepoPath(t, "*.md"))
	require.NoError(t, err)
	for _, page := range append(pages, atTop...) {
		require.NotRegexp(t, `go (install|get) \w\S*cdc-relay|docker pull|brew install \S*cdc-relay|(github\.com|ghcr\.io)/\S*cdc-relay`, read(t, page), page)
	}
}
