// Package ops tells operators how a relay is doing: metrics, probes and the status page.
package ops

// Build identifies the binary.
type Build struct {
	Version   string `json:"version"`
	Revision  string `json:"revision"`
	GoVersion string `json:"go_version"`
}
