package e2e

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"cdc-relay/test/rig"
)

// No container runs here. These tests run what the files would put in one.

type composeService struct {
	Command     []string
	Environment map[string]string
	Volumes     []string
}

// mounts returns the repository's files by their path in the container.
func (s composeService) mounts(t *testing.T) map[string]string {
	files := map[string]string{}
	for _, volume := range s.Volumes {
		if parts := strings.Split(volume, ":"); strings.HasPrefix(volume, "./") {
			files[parts[1]] = rig.RepoPath(t, parts[0])
		}
	}
	return files
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func composeServices(t *testing.T) map[string]composeService {
	var compose struct{ Services map[string]composeService }
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, rig.RepoPath(t, "docker-compose.yml"))), &compose))
	return compose.Services
}

func TestComposeMountsExist(t *testing.T) {
	t.Parallel()
	for _, service := range composeServices(t) {
		for _, file := range service.mounts(t) {
			_, err := os.Stat(file)
			require.NoError(t, err)
		}
	}
}

func TestComposeConfigAndSQLRelayEvents(t *testing.T) {
	t.Parallel()
	services := composeServices(t)
	postgres, relay := services["postgres"], services["relay"]
	settings := map[string]string{"wal_level": "replica"}
	for _, arg := range postgres.Command {
		if name, value, found := strings.Cut(arg, "="); found {
			settings[name] = value
		}
	}
	pg := rig.StartPostgres(t, rig.PostgresOptions{Settings: settings, HBA: []string{"host all relay 127.0.0.1/32 scram-sha-256"}})
	pg.Database(t, "postgres").Exec("CREATE DATABASE " + postgres.Environment["POSTGRES_DB"])
	env := rig.NewBareEnv(t, pg.Database(t, postgres.Environment["POSTGRES_DB"]), rig.SharedKafka(t))
	scripts := postgres.mounts(t)
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		env.DB.Exec(readFile(t, scripts[name]))
	}

	var options rig.RelayOptions
	for _, arg := range relay.Command {
		if file, mounted := relay.mounts(t)[arg]; mounted {
			require.Contains(t, services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"], "kafka:19092")
			local := strings.NewReplacer("postgres:5432", pg.Addr, "kafka:19092", env.Brokers).Replace(readFile(t, file))
			require.Contains(t, local, pg.Addr)
			require.Contains(t, local, env.Brokers)
			arg = rig.WriteFile(t, "relay.yaml", local)
		}
		options.Args = append(options.Args, arg)
	}
	for name, value := range relay.Environment {
		options.Env = append(options.Env, name+"="+value)
	}
	rig.StartRelay(t, options).Eventually("the relay streams", func() bool { return env.DB.Walsender("cdc_relay") != 0 })

	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid, type) VALUES ('illegal topic', 'key', 'Poison')")
	requireIDs(t, env, env.Insert("key", "1"), env.Emit("key", "2"))
	rig.Eventually(t, "the role parks the bad event", func() bool {
		return rig.Value[int](env.DB, "SELECT count(*) FROM cdc_relay.dead_letters") == 1
	})
}
