package router

import (
	"fmt"
	"regexp"
	"strings"
)

// TableName names a table as the catalog spells it.
type TableName struct {
	Schema string
	Name   string
}

// DefaultTable is the outbox when none is named.
var DefaultTable = TableName{"public", "outbox"}

const identifierPattern = `("(?:[^"]|"")+"|[^\s".]+)`

var tableNamePattern = regexp.MustCompile(`^\s*(?:` + identifierPattern + `\s*\.\s*)?` + identifierPattern + `\s*$`)

// ParseTableName reads table or schema.table by SQL's rules for quotes and letter case. The default schema is public.
func ParseTableName(text string) (TableName, error) {
	parts := tableNamePattern.FindStringSubmatch(text)
	if parts == nil {
		return TableName{}, fmt.Errorf("%q is not a name such as outbox or public.outbox", text)
	}
	if parts[1] == "" {
		parts[1] = DefaultTable.Schema
	}
	return TableName{unquoteIdentifier(parts[1]), unquoteIdentifier(parts[2])}, nil
}

func unquoteIdentifier(identifier string) string {
	if identifier[0] == '"' {
		return strings.ReplaceAll(identifier[1:len(identifier)-1], `""`, `"`)
	}
	return strings.Map(func(r rune) rune { // PostgreSQL folds ASCII only
		if r >= 'A' && r <= 'Z' {
			return r | 0x20
		}
		return r
	}, identifier)
}

func (n TableName) String() string { return n.Schema + "." + n.Name }
