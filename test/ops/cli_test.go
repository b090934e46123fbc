package ops

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"cdc-relay/test/rig"
)

func TestEveryVerbHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	overview := rig.RunRelay(t)
	require.Zero(t, overview.Code)
	verbs := regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`).FindAllStringSubmatch(overview.Stdout, -1)
	require.NotEmpty(t, verbs)
	for _, verb := range verbs {
		help := rig.RunRelay(t, "help", verb[1])
		require.Zero(t, help.Code, help.Output)
		require.Contains(t, help.Stdout, "    cdc-relay "+verb[1])
	}
}

func TestBadUsageExitsWith2(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		`did you mean "config"`:                   {"confg"},
		"--kafka: needs a value, HOST:PORT":       {"config", "--kafka"},
		"absent.yaml: no such file":               {"config", "--config", "absent.yaml"},
		"--kafak: unknown flag; the nearest is":   {"config", "--kafak", "a:1"},
		"3 mistakes in the configuration":         {"run", "--kafak", "a:1", "--compression=zip", "--slot", "A"},
		"topic-partitions: -2 is below":           {"config", "--topic-partitions=-2"},
		`--exactly-once: "maybe" is neither true`: {"config", "--exactly-once=maybe"},
	} {
		result := rig.RunRelay(t, args...)
		require.Equal(t, 2, result.Code, result.Output)
		require.Contains(t, result.Output, want)
		require.Empty(t, result.Stdout)
	}
}

func TestConfigMergesAllSources(t *testing.T) {
	t.Parallel()
	result := rig.StartRelay(t, rig.RelayOptions{
		Args: []string{
			"config", "--config", rig.WriteFile(t, "relay.yaml", "slot: file\npublication: file\nlog-level: warn\n"),
			"--slot", "flag", "--no-failover-slot", "--exactly-once", "--topic-partitions", "-1", "--header", "a=1,2", "--header", "b=3",
		},
		Env: []string{"CDC_RELAY_SLOT=variable", "CDC_RELAY_PUBLICATION=variable", "PGDATABASE=shop", "PGPASSWORD=hunter2"},
	}).Result()
	require.Zero(t, result.Code, result.Output)
	for _, line := range []string{
		"slot: flag", "publication: variable", "log-level: warn", "name: shop.flag", "failover-slot: false", "exactly-once: true",
		"topic-partitions: -1", "  - a=1,2\n  - b=3",
	} {
		require.Contains(t, result.Stdout, line+"\n")
	}
	require.NotContains(t, result.Output, "hunter2")
}

func TestVersionNeedsNoValidConfig(t *testing.T) {
	t.Parallel()
	result := rig.StartRelay(t, rig.RelayOptions{Args: []string{"version", "--json"}, Env: []string{"CDC_RELAY_SLOT=Not Valid"}}).Result()
	require.Zero(t, result.Code, result.Output)
	require.Contains(t, rig.RunRelay(t, "--version").Stdout, "cdc-relay "+gjson.Get(result.Stdout, "version").Str+" (")
}
