package main

import (
	"os"

	"cdc-relay/internal/config"
)

func init() {
	register("config", "Print the effective settings as YAML, without secrets.", &configVerb{})
}

type configVerb struct{}

func (*configVerb) Help() string {
	return `Validates the settings and connects to nothing.

Examples:

    cdc-relay config --config relay.yaml
    cdc-relay config --debezium connector.json --worker connect.properties > relay.yaml`
}

func (*configVerb) Run(cfg *config.Config) error { return cfg.Print(os.Stdout) }
