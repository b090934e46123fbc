package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Mistakes collects everything that is wrong with a configuration, one line each.
type Mistakes []string

// Addf records a mistake in the named setting.
func (m *Mistakes) Addf(setting, format string, args ...any) {
	*m = append(*m, setting+": "+fmt.Sprintf(format, args...))
}

// Add records every line of err, which may be nil, as a mistake.
func (m *Mistakes) Add(err error) {
	if err != nil {
		*m = append(*m, strings.Split(err.Error(), "\n")...)
	}
}

func (m Mistakes) Error() string {
	const mostShown = 50
	if len(m) == 1 {
		return m[0]
	}
	return fmt.Sprintf("%d mistakes in the configuration:\n  %s", len(m), strings.Join(m[:min(len(m), mostShown)], "\n  "))
}

// Nearest returns the candidate that a misspelt word most likely means, or "" if there is none.
func Nearest(word string, candidates []string) string {
	if len(candidates) == 0 {
		return ""
	}
	const longestCompared = 64
	word = strings.ToLower(word[:min(len(word), longestCompared)])
	distance := func(candidate string) int { return levenshtein.ComputeDistance(word, strings.ToLower(candidate)) }
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}
