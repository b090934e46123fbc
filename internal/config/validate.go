package config

import (
	"fmt"
	"hash/crc32"
	"net"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	maxIdentifierLength  = 63
	maxNameLength        = 249 - len("cdc-relay.checkpoint.") // Kafka's limit on the checkpoint topic
	minHeartbeatInterval = 10 * time.Millisecond
)

var (
	slotName       = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)
	notInTopicName = regexp.MustCompile(`[^a-zA-Z0-9._-]`)
)

// validate checks what needs no server, and fills in the name.
func (c *Config) validate(mistakes *Mistakes) {
	for _, setting := range Settings() {
		if err := setting.checkRange(reflect.ValueOf(c).Elem()); err != nil {
			mistakes.Addf(setting.Name, "%v", err)
		}
	}
	c.validateNames(mistakes)
	c.validateAddresses(mistakes)
	c.Security.validate(mistakes)
	c.validateCleanup(mistakes)
	if c.HeartbeatInterval > 0 && c.HeartbeatInterval < minHeartbeatInterval {
		mistakes.Addf("heartbeat-interval", "%v is below the minimum, %v; 0 turns heartbeats off", c.HeartbeatInterval, minHeartbeatInterval)
	}
	if c.Backfill == "none" && c.BackfillWhere != "" {
		mistakes.Addf("backfill-where", "has no effect with backfill none; remove one of the two")
	}
	if c.Worker != "" && c.Debezium == "" {
		mistakes.Addf("worker", "needs debezium, the connector's config")
	}
	for i, table := range c.Tables {
		if strings.TrimSpace(table.Name) == "" {
			mistakes.Addf(fmt.Sprintf("tables[%d]", i), "has no name")
		}
	}
}

func (c *Config) validateNames(mistakes *Mistakes) {
	if !slotName.MatchString(c.Slot) {
		mistakes.Addf("slot", "%q must be 1 to %d lower-case letters, digits and underscores", c.Slot, maxIdentifierLength)
	}
	if c.Publication == "" || len(c.Publication) > maxIdentifierLength || strings.ContainsRune(c.Publication, 0) {
		mistakes.Addf("publication", "%q must be 1 to %d bytes of text", c.Publication, maxIdentifierLength)
	}
	if notInTopicName.MatchString(c.Name) || len(c.Name) > maxNameLength {
		mistakes.Addf("name", "%q becomes part of a topic's name, so it must be at most %d letters, digits, dots, dashes and underscores", c.Name, maxNameLength)
	}
	server, err := pgconn.ParseConfig(c.Postgres)
	if err != nil {
		// The parser quotes its input, so only what it says of the string without the password can be shown.
		if _, err := pgconn.ParseConfig(WithoutPassword(c.Postgres)); err != nil {
			mistakes.Addf("postgres", "%v", err)
		} else {
			mistakes.Addf("postgres", "the password cannot be read; percent-encode it in a URL, or put it in single quotes in a keyword string")
		}
	} else if c.Name == "" {
		c.Name = databaseLabel(server) + "." + c.Slot
	}
}

// databaseLabel is the database's name in the characters of a topic name. Different databases keep different labels.
func databaseLabel(server *pgconn.Config) string {
	database := server.Database
	if database == "" {
		database = server.User
	}
	if !notInTopicName.MatchString(database) {
		return database
	}
	return fmt.Sprintf("%s-%08x", notInTopicName.ReplaceAllString(database, "_"), crc32.ChecksumIEEE([]byte(database)))
}

func (c *Config) validateAddresses(mistakes *Mistakes) {
	for i, broker := range c.Kafka {
		if strings.Contains(broker, "@") {
			mistakes.Addf("kafka", "broker %d holds credentials; give only HOST:PORT here", i+1)
		} else if !isHostPort(broker) {
			mistakes.Addf("kafka", "%q is not HOST:PORT, such as broker:9092", broker)
		}
	}
	if c.Listen != "" && !isHostPort(c.Listen) {
		mistakes.Addf("listen", "%q is not HOST:PORT, such as 127.0.0.1:9654, or :9654 for all interfaces", c.Listen)
	}
}

func isHostPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}
