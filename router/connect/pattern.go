package connect

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// compilePattern compiles a Java regular expression, unless Go would read it otherwise.
// The format wraps it, for instance in anchors.
func compilePattern(format, pattern string) (*regexp.Regexp, error) {
	_, err := regexp.Compile(pattern)
	if err == nil {
		err = checkSameMeaning(pattern)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run the regular expression %q: %w", pattern, err)
	}
	if quoted := strings.LastIndex(pattern, `\Q`); quoted > strings.LastIndex(pattern, `\E`) {
		pattern += `\E`
	}
	return regexp.Compile(fmt.Sprintf(format, pattern))
}

// WholeMatch compiles a Java regular expression that has to match the whole text.
func WholeMatch(pattern string) (*regexp.Regexp, error) { return compilePattern(`^(?:%s)$`, pattern) }

var onlyInJava = regexp.MustCompile(`^(\\[v1-9]|\(\?[ims]*U)`)

// checkSameMeaning finds the syntax that both languages accept with different meanings.
func checkSameMeaning(pattern string) error {
	inClass := false
	for i := 0; i < len(pattern); i++ {
		rest := pattern[i:]
		switch {
		case onlyInJava.MatchString(rest):
			return fmt.Errorf("%s means something else outside Java", onlyInJava.FindString(rest))
		case strings.HasPrefix(rest, `\Q`):
			quoted, _, _ := strings.Cut(rest, `\E`)
			i += len(quoted) + 1
		case rest[0] == '\\':
			i++
		case inClass && (rest[0] == '[' || strings.HasPrefix(rest, "&&")):
			return errors.New("only Java has nested and intersected character classes")
		case rest[0] == '[' || rest[0] == ']':
			inClass = rest[0] == '['
		}
	}
	return nil
}

type selector struct{ include, exclude []*regexp.Regexp }

func newSelector(s Selection) (selector, error) {
	var problems []error
	compile := func(patterns []string) (compiled []*regexp.Regexp) {
		for _, pattern := range patterns {
			re, err := compilePattern(`(?i)^(?:%s)$`, pattern)
			compiled, problems = append(compiled, re), append(problems, err)
		}
		return compiled
	}
	compiled := selector{compile(s.Include), compile(s.Exclude)}
	return compiled, errors.Join(problems...)
}

func (s selector) picks(name []byte) bool {
	matches := func(re *regexp.Regexp) bool { return re.Match(name) }
	return (len(s.include) == 0 || slices.ContainsFunc(s.include, matches)) && !slices.ContainsFunc(s.exclude, matches)
}

// memo remembers a function of names, which users choose, in bounded memory.
type memo[T any] struct {
	compute func(name []byte) T
	known   map[string]T
}

func (m *memo[T]) get(name []byte) T {
	const mostNames, longestName = 8192, 255
	result, ok := m.known[string(name)]
	if !ok {
		if m.known == nil || len(m.known) == mostNames {
			m.known = map[string]T{}
		}
		if result = m.compute(name); len(name) <= longestName {
			m.known[string(name)] = result
		}
	}
	return result
}

// newRenamer follows Kafka Connect's RegexRouter: a name that matches as a whole has its first match replaced.
func newRenamer(rename Rename) (*memo[[]byte], error) {
	whole, err := WholeMatch(rename.Pattern)
	if err != nil {
		return nil, err
	}
	anywhere := regexp.MustCompile(rename.Pattern)
	template, err := goTemplate(rename.Replacement, anywhere)
	if err != nil {
		return nil, fmt.Errorf("the replacement %q %w", rename.Replacement, err)
	}
	return &memo[[]byte]{compute: func(name []byte) []byte {
		if !whole.Match(name) {
			return append([]byte{}, name...)
		}
		match := anywhere.FindSubmatchIndex(name)
		return append(anywhere.Expand(append([]byte{}, name[:match[0]]...), template, name, match), name[match[1]:]...)
	}}, nil
}

var replacementToken = regexp.MustCompile(`(?s)\\.|\$\{\w+\}|\$\d+|.`)

// goTemplate rewrites a Java replacement for Regexp.Expand.
func goTemplate(replacement string, re *regexp.Regexp) ([]byte, error) {
	var out []byte
	for _, token := range replacementToken.FindAllString(replacement, -1) {
		switch {
		case token == `$` || token == `\`:
			return nil, fmt.Errorf("has a stray %s", token)
		case token[0] != '$':
			out = append(out, strings.ReplaceAll(strings.TrimPrefix(token, `\`), "$", "$$")...)
		case token[1] == '{' && re.SubexpIndex(token[2:len(token)-1]) >= 0:
			out = append(out, token...)
		case token[1] == '{' || int(token[1]-'0') > re.NumSubexp():
			return nil, fmt.Errorf("uses %s, which is no group of the pattern", token)
		default:
			// Java takes as many digits as still name a group.
			group, rest := int(token[1]-'0'), token[2:]
			for ; rest != "" && group*10+int(rest[0]-'0') <= re.NumSubexp(); rest = rest[1:] {
				group = group*10 + int(rest[0]-'0')
			}
			out = fmt.Appendf(out, "${%d}%s", group, rest)
		}
	}
	return out, nil
}
