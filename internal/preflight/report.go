// Package preflight tries what the relay needs of both servers, changes nothing, and says how to fix what is missing.
package preflight

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning" // the relay runs, but with a risk
	Error   Level = "error"   // the relay would not run, or not deliver
	Gap     Level = "gap"     // events may be missing
)

// Finding is the outcome of one check.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Report lists findings in the order in which to act on them.
type Report []Finding

func (r *Report) add(check string, level Level, message string, fix ...string) {
	*r = append(*r, Finding{check, level, message, strings.Join(fix, "\n")})
}

// Has reports whether any finding is of that level.
func (r Report) Has(level Level) bool {
	return slices.ContainsFunc(r, func(f Finding) bool { return f.Level == level })
}

// Print writes a line for each finding, with its fix indented below.
func (r Report) Print(out io.Writer) error {
	const indent = "\n             "
	var text strings.Builder
	for _, finding := range r {
		level := string(finding.Level)
		if finding.Level != OK {
			level = strings.ToUpper(level)
		}
		fmt.Fprintf(&text, "%-8s %s: %s\n", level, finding.Check, strings.ReplaceAll(finding.Message, "\n", indent))
		if finding.Fix != "" {
			fmt.Fprintf(&text, "%s%s\n", indent[1:], strings.ReplaceAll(finding.Fix, "\n", indent))
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
