package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"cdc-relay/internal/ops"
)

// version is stamped into releases with -ldflags "-X main.version=v1.2.3".
var version string

func init() { register("version", "Print the version.", &versionVerb{}) }

// reportFormat is the flag of every verb that reports.
type reportFormat struct {
	JSON bool `help:"Print JSON."`
}

func printJSON(report any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

type versionVerb struct{ reportFormat }

func (*versionVerb) Help() string { return "Examples:\n\n    cdc-relay version --json" }

func (v *versionVerb) Run() error {
	build := currentBuild()
	if v.JSON {
		return printJSON(build)
	}
	_, err := fmt.Printf("cdc-relay %s (revision %s, %s)\n", build.Version, build.Revision, build.GoVersion)
	return err
}

func currentBuild() ops.Build {
	build := ops.Build{Version: version, Revision: "unknown", GoVersion: runtime.Version()}
	if info, ok := debug.ReadBuildInfo(); ok {
		if build.Version == "" {
			build.Version = info.Main.Version
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				build.Revision = setting.Value
			}
		}
	}
	return build
}
