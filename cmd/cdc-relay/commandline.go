package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"cdc-relay/internal/config"
)

const description = `Publishes the events of a PostgreSQL outbox to Kafka, in commit order.

Examples:

    cdc-relay check --postgres postgres://relay@db/shop --kafka broker:9092
    cdc-relay run --postgres postgres://relay@db/shop --kafka broker:9092
    cdc-relay run --config relay.yaml
    cdc-relay run --debezium connector.json --kafka broker:9092

When events are late, open the relay's page, by default http://127.0.0.1:9654, or run status and then check with its settings.

Flags win over CDC_RELAY_* variables, which win over the YAML file. Exit codes: 0 success, 1 failure, 2 bad usage or config, 3 events may be missing and a person must decide.`

// verbOrder is the order of the verbs in help.
var verbOrder = []string{"run", "check", "setup", "status", "tail", "backfill", "dead-letters", "teardown", "config", "version"}

// commonSettings are in every verb's help. The others work with every verb too, but only run and config list them.
var commonSettings = []string{"postgres", "kafka", "name", "table", "message-prefix", "slot", "publication", "debezium", "worker"}

var verbs = map[string]kong.Option{}

// register adds a verb. The fields of command are its own flags, arguments and subcommands, and a flag there hides
// a setting's flag of the same name. Its Run method may take a context.Context that ends at a signal, the
// *config.Config and a *slog.Logger. Its Help method gives the details and examples.
func register(name, summary string, command any) {
	verbs[name] = kong.DynamicCommand(name, summary, "", command)
}

// commandLine holds the settings as text, so that config.Load can report their mistakes beside all others.
type commandLine struct {
	verb     *kong.Context
	file     string
	settings map[string][]string
	mistakes config.Mistakes
}

func parseCommandLine(args []string) (*commandLine, error) {
	line := &commandLine{settings: map[string][]string{}}
	options := []kong.Option{
		kong.Name("cdc-relay"), kong.Description(description),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 120}),
	}
	for _, name := range verbOrder {
		if verb, ok := verbs[name]; ok {
			options = append(options, verb)
		}
	}
	var global struct {
		Config string `placeholder:"FILE" help:"YAML file of settings."`
	}
	parser := kong.Must(&global, options...)
	for _, verb := range parser.Model.Children {
		if verb.Name != "version" {
			line.addSettings(verb)
		}
	}

	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = slices.Concat(args[1:], []string{"--help"})
	case args[0] == "--version":
		args = []string{"version"}
	}
	var err error
	if line.verb, err = parser.Parse(line.withoutUnknownFlags(parser.Model.Node, args)); err != nil {
		line.mistakes.Add(fmt.Errorf("%w (see cdc-relay --help)", err))
		return nil, line.mistakes
	}
	line.file = global.Config
	return line, nil
}

func (l *commandLine) addSettings(verb *kong.Node) {
	own := flagNames(verb)
	listsAll := verb.Name == "run" || verb.Name == "config"
	for _, setting := range config.Settings() {
		if setting.FileOnly() || slices.Contains(own, "--"+setting.Name) {
			continue
		}
		title := "Settings (cdc-relay run --help lists the others):"
		if listsAll {
			title = setting.Section + ":"
		}
		flag := &kong.Flag{
			Value: &kong.Value{
				Name: setting.Name, Help: setting.Help(), Tag: &kong.Tag{},
				Mapper: settingMapper{setting, l.settings}, Target: reflect.ValueOf(new(string)).Elem(),
			},
			PlaceHolder: setting.Placeholder(), Group: &kong.Group{Key: title, Title: title},
			Hidden: !listsAll && !slices.Contains(commonSettings, setting.Name),
		}
		flag.Flag = flag
		if setting.IsSwitch() {
			flag.Tag.Negatable = "_" // kong's mark for --no-NAME
		}
		if setting.Default() != "" {
			flag.Help += " Default: " + setting.Default() + "."
		}
		verb.Flags = append(verb.Flags, flag)
	}
}

// settingMapper notes a flag's text instead of parsing it.
type settingMapper struct {
	setting config.Setting
	texts   map[string][]string
}

func (m settingMapper) IsBool() bool { return m.setting.IsSwitch() }

func (m settingMapper) Decode(ctx *kong.DecodeContext, _ reflect.Value) error {
	token := kong.Token{Value: true}
	switch next := ctx.Scan.Peek(); {
	case next.Type == kong.FlagValueToken, next.Value == "-1":
		token = ctx.Scan.Pop()
	case !m.IsBool():
		var err error
		if token, err = ctx.Scan.PopValue("a"); err != nil {
			return fmt.Errorf("needs a value, %s", m.setting.Placeholder())
		}
	}
	m.texts[m.setting.Name] = append(m.texts[m.setting.Name], fmt.Sprint(token.Value))
	return nil
}

// withoutUnknownFlags notes and drops every flag that no verb has, with its value. Kong would stop at the first.
func (l *commandLine) withoutUnknownFlags(root *kong.Node, args []string) []string {
	known := flagNames(root)
	var kept []string
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			return append(kept, args[i:]...)
		}
		name, _, hasValue := strings.Cut(args[i], "=")
		if !strings.HasPrefix(name, "--") || slices.Contains(known, name) {
			kept = append(kept, args[i])
			continue
		}
		l.mistakes.Addf(name, "unknown flag; the nearest is %s", config.Nearest(name, known))
		if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
		}
	}
	return kept
}

// flagNames lists the long flags of a node and of all below it.
func flagNames(node *kong.Node) []string {
	var names []string
	for _, flag := range node.Flags {
		names = append(names, "--"+flag.Name)
		if flag.Tag.Negatable != "" {
			names = append(names, "--no-"+flag.Name)
		}
	}
	for _, child := range node.Children {
		names = append(names, flagNames(child)...)
	}
	return names
}
