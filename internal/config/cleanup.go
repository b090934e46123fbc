package config

import (
	"fmt"
	"strings"
	"time"

	"cdc-relay/router"
)

// Cleanup holds the settings for deleting published rows.
type Cleanup struct {
	CleanupAfter          time.Duration `yaml:"cleanup-after,omitempty" section:"Cleanup" min:"0s" help:"Delete outbox rows that are published and older than this, such as 72h. Default: keep all."`
	CleanupTable          []string      `yaml:"cleanup-table,omitempty" help:"Table to clean up. Repeatable, and needed with a Debezium config. Default: every outbox table."`
	CleanupAgeColumn      string        `yaml:"cleanup-age-column,omitempty" placeholder:"COLUMN" help:"Timestamp column that gives a row's age. Default: the time since cleanup first saw the row."`
	CleanupPartitions     bool          `yaml:"cleanup-partitions,omitempty" help:"Drop partitions by a range of time whole, once that range is older than cleanup-after."`
	CleanupUnprovenBefore Moment        `yaml:"cleanup-unproven-before,omitempty" placeholder:"TIME" help:"Also delete rows that may never have been published, if cleanup found them before this date or RFC 3339 time."`
}

// Moment is a time, written as RFC 3339 or as a date, which starts at midnight UTC.
type Moment struct{ time.Time }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Moment) UnmarshalText(text []byte) (err error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if m.Time, err = time.Parse(layout, strings.ToUpper(strings.TrimSpace(string(text)))); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a date such as 2026-05-31, or a time such as 2026-05-31T14:00:00Z", text)
}

func (c *Config) validateCleanup(mistakes *Mistakes) {
	switch {
	case c.CleanupAfter == 0 && (len(c.CleanupTable) > 0 || c.CleanupAgeColumn != "" || c.CleanupPartitions || !c.CleanupUnprovenBefore.IsZero()):
		mistakes.Addf("cleanup-after", "is missing, so the other cleanup settings have no effect")
	case c.CleanupAfter > 0 && c.Connect != nil && len(c.CleanupTable) == 0:
		mistakes.Addf("cleanup-table", "is needed with a Debezium config, which may also capture tables that are not outboxes")
	}
	for _, table := range c.CleanupTable {
		if _, err := router.ParseTableName(table); err != nil {
			mistakes.Addf("cleanup-table", "%v", err)
		}
	}
}
