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
	urlStart = regexp.MustCompile(`^\s*([\w:+]*://|[^\s=]*:[^\s=]*@)`)
	// The password runs to the last @ outside a parameter, so that none of it is left when it was not percent-encoded.
	urlPassword     = regexp.MustCompile(`(?s)^(\s*[\w:+]*://[^:/?]*):.*@|^([^:/?]*):[^/].*@`)
	urlParameter    = regexp.MustCompile(`\?(user|host|dbname|application_name|options|target_session_attrs|connect_timeout|ssl\w+|pass[\w%]+)=`)
	keywordPair     = regexp.MustCompile(`(?s)[^\s=]+\s*=\s*('(\\.|[^'\\])*('|\\?$)|(\\.|\S)*)`)
	foreignPassword = regexp.MustCompile(`(?is);\s*(password|pwd)\s*=.*`)
)

// WithoutPassword removes the passwords from a libpq URL or keyword string, even from a malformed one.
func WithoutPassword(connection string) string {
	isPassword := func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(key)
		return strings.Contains(strings.ToLower(key), "password")
	}
	if urlStart.MatchString(connection) {
		address, query := connection, ""
		if at := urlParameter.FindStringIndex(connection); at != nil {
			address, query = connection[:at[0]], connection[at[0]:]
		}
		address, query, _ = strings.Cut(urlPassword.ReplaceAllString(address, "$1$2@")+query, "?")
		parameters := slices.DeleteFunc(strings.Split(query, "&"), isPassword)
		return strings.TrimSuffix(address+"?"+strings.Join(parameters, "&"), "?")
	}

	connection = foreignPassword.ReplaceAllString(connection, ";")
	var public strings.Builder
	pairs := keywordPair.FindAllStringIndex(connection, -1)
	if len(pairs) == 0 {
		return connection
	}
	for i, at := range pairs {
		end := len(connection) // stray words after a pair are part of a value that lacks its quotes
		if i+1 < len(pairs) {
			end = pairs[i+1][0]
		}
		if pair := connection[at[0]:end]; !isPassword(pair) {
			public.WriteString(pair)
		}
	}
	return strings.TrimSpace(public.String())
}
