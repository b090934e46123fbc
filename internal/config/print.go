package config

import (
	"fmt"
	"io"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Print writes the config as a YAML file that stands alone. Secrets are left out, and a comment says where each goes.
func (c Config) Print(out io.Writer) error {
	var notes strings.Builder
	if public := WithoutPassword(c.Postgres); public != c.Postgres {
		c.Postgres = public
		notes.WriteString("# PostgreSQL's password is left out. Set PGPASSWORD.\n")
	}
	c.Debezium, c.Worker = "", ""
	for _, setting := range Settings() {
		if value := setting.in(reflect.ValueOf(&c).Elem()); setting.secret() && !value.IsZero() {
			value.SetZero()
			fmt.Fprintf(&notes, "# %s is left out. Set %s.\n", setting.Name, setting.Variable())
		}
	}
	if _, err := io.WriteString(out, notes.String()); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(c); err != nil {
		return err
	}
	return encoder.Close()
}

var (
	// The password runs to the last @, so that none of it is left when it was not percent-encoded.
	urlPassword = regexp.MustCompile(`(?s)^([\w:+]*://[^:/?]*):.*@`)
	keywordPair = regexp.MustCompile(`(?s)([^\s=]+)\s*=\s*('(\\.|[^'\\])*('|\\?$)|(\\.|\S)*)\s*`)
	urlScheme   = regexp.MustCompile(`^[\w:+]*://`)
)

// WithoutPassword removes the passwords from a libpq URL or keyword string.
func WithoutPassword(connection string) string {
	isPassword := func(key string) bool { return strings.Contains(strings.ToLower(key), "password") }
	if !urlScheme.MatchString(connection) {
		return strings.TrimSpace(keywordPair.ReplaceAllStringFunc(connection, func(pair string) string {
			if key, _, _ := strings.Cut(pair, "="); isPassword(key) {
				return ""
			}
			return pair
		}))
	}
	if address, query, found := strings.Cut(connection, "?"); found {
		parameters := slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool {
			key, _, hasValue := strings.Cut(parameter, "=")
			key, _ = url.QueryUnescape(key)
			return hasValue && isPassword(key)
		})
		connection = strings.TrimSuffix(address+"?"+strings.Join(parameters, "&"), "?")
	}
	return urlPassword.ReplaceAllString(connection, "$1@")
}
