package ops

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestRecipes(t *testing.T) {
	t.Parallel()
	recipes := strings.Split(readRepoFile(t, "docs/recipes.md"), "\n## ")[1:]
	require.NotEmpty(t, recipes)
	for _, recipe := range recipes {
		title, _, _ := strings.Cut(recipe, "\n")
		block := func(language string) string {
			return regexp.MustCompile("(?s)```" + language + "\n(.*?)\n```").FindStringSubmatch(recipe)[1]
		}
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			env := rig.NewEnv(t)
			env.DB.Exec(block("sql"))
			env.Start("--config", rig.WriteFile(t, "relay.yaml", block("yaml")), "--topic", env.Topic)
			record := env.Kafka.WaitRecords(t, 1, env.Topic)[0]
			require.Equal(t, `{"total": 99}`, string(record.Value))
			for _, header := range strings.Split(block("text"), "\n") {
				name, value, _ := strings.Cut(header, ": ")
				require.Equal(t, value, rig.Header(record, name), name)
			}
		})
	}
}
