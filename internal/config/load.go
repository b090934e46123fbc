package config

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/agnivade/levenshtein"
)

const variablePrefix = "CDC_RELAY_"

// FileVariable names the YAML file when there is no --config.
const FileVariable = variablePrefix + "CONFIG"

// Sources are the places that settings come from, strongest first.
type Sources struct {
	Flags   map[string][]string // by setting name, in the order given
	Environ []string            // as from os.Environ
	File    string
	// Translate applies the files that cfg.Debezium and cfg.Worker name to a config that holds the defaults, and
	// whatever the other sources say of connections.
	Translate func(cfg *Config) error
}

// Default returns a config that holds the default of every setting.
func Default() *Config {
	cfg := &Config{}
	for _, setting := range Settings() {
		if setting.Default() == "" {
			continue
		}
		if err := setting.set(reflect.ValueOf(cfg).Elem(), setting.Default()); err != nil {
			panic(fmt.Sprintf("default of %s: %v", setting.Name, err))
		}
	}
	return cfg
}

// Load merges and validates the sources. It returns a config even beside mistakes, so that callers can look for more.
func Load(sources Sources) (cfg *Config, warnings []string, mistakes Mistakes) {
	variables, warnings := readVariables(sources.Environ, &mistakes)
	if sources.File == "" {
		sources.File = variables[FileVariable]
	}
	file := readFile(sources.File, &mistakes)
	apply := func(cfg *Config, mistakes *Mistakes) {
		file.apply(cfg, mistakes)
		owner := reflect.ValueOf(cfg).Elem()
		for _, setting := range Settings() {
			source, texts := "--"+setting.Name, sources.Flags[setting.Name]
			if text := variables[setting.Variable()]; len(texts) == 0 && text != "" {
				source, texts = setting.Variable(), []string{text}
			}
			if len(texts) == 0 {
				continue
			}
			if err := setting.set(owner, texts...); err != nil {
				mistakes.Addf(source, "%v", err)
			}
		}
	}

	cfg = Default()
	apply(cfg, &mistakes)
	if cfg.Debezium != "" {
		// Any source may name Debezium's files, yet every source wins over them. Hence the second pass.
		translated := Default()
		translated.Debezium, translated.Worker = cfg.Debezium, cfg.Worker
		translated.Postgres, translated.Kafka, translated.Security = cfg.Postgres, cfg.Kafka, cfg.Security
		mistakes.Add(sources.Translate(translated))
		apply(translated, new(Mistakes))
		cfg = translated
	}
	cfg.validate(&mistakes)
	return cfg, warnings, mistakes
}

// Kubernetes sets these for every Service whose name starts with cdc-relay.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT|PORT_\d+_.+)$`)

// readVariables picks out the settings' variables. An unknown one is a mistake only if it looks like a slip, since
// others may have a use, such as a reference from a connector's config.
func readVariables(environ []string, mistakes *Mistakes) (variables map[string]string, warnings []string) {
	const slip = 2
	known := []string{FileVariable}
	for _, setting := range Settings() {
		if !setting.FileOnly() {
			known = append(known, setting.Variable())
		}
	}
	variables = map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, variablePrefix) {
			continue
		}
		switch nearest := Nearest(name, known); {
		case nearest == name:
			variables[name] = value
		case serviceLink.MatchString(name):
		case levenshtein.ComputeDistance(strings.ToUpper(name), nearest) <= slip:
			mistakes.Addf(name, "unknown variable; the nearest is %s", nearest)
		default:
			warnings = append(warnings, fmt.Sprintf("%s is not a setting; the nearest is %s", name, nearest))
		}
	}
	return variables, warnings
}
