package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const referencePath = "../../docs/configuration.md"

var update = flag.Bool("update", false, "rewrite the table of settings in "+referencePath)

func settingsTable() string {
	escape := strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`)
	var table strings.Builder
	var section string
	for _, setting := range Settings() {
		if setting.FileOnly() {
			continue
		}
		if setting.Section != section {
			section = setting.Section
			fmt.Fprintf(&table, "\n### %s\n\n| Setting | Default | Meaning |\n|---|---|---|\n", section)
		}
		meaning, byDefault, _ := strings.Cut(escape.Replace(setting.Help()), " Default: ")
		byDefault = strings.TrimSuffix(byDefault, ".")
		if setting.Default() != "" {
			byDefault = "`" + setting.Default() + "`"
		} else if setting.IsSwitch() {
			byDefault = "`false`"
		}
		if least, most := setting.field.Tag.Get("min"), setting.field.Tag.Get("max"); most != "" {
			meaning += fmt.Sprintf(" From %s to %s.", least, most)
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", setting.Name, byDefault, meaning)
	}
	return table.String()
}

func TestReferenceIsTrue(t *testing.T) {
	content, err := os.ReadFile(referencePath)
	require.NoError(t, err)
	page := string(content)
	want := regexp.MustCompile(`(?s)-update -->\n.*<!-- end`).ReplaceAllLiteralString(page, "-update -->\n"+settingsTable()+"<!-- end")
	if *update {
		require.NoError(t, os.WriteFile(referencePath, []byte(want), 0o600))
	} else {
		require.Equal(t, want, page, "run go test ./internal/config -update")
	}
	for _, setting := range Settings() {
		require.Contains(t, want, "| `"+setting.Name+"` |")
	}

	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page)[1]
	cfg := mustLoad(t, Sources{File: writeFile(t, example)})
	require.Equal(t, "invoice_id", cfg.Tables[0].KeyColumn)
}
