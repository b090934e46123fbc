// Package debezium translates the config of a Debezium outbox connector, and of its Kafka Connect worker, into the
// relay's own. No other package knows their property names.
package debezium

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"cdc-relay/internal/config"
	"cdc-relay/router/connect"
)

// Connector is what remains of a connector once it is translated.
type Connector struct {
	Warnings []string

	name   string
	public map[string]string // its config, with secrets masked
}

// Load applies a connector's file and its worker's, which may be "", to a config that holds the defaults.
// Connection settings that it holds already excuse the references in the properties that they replace.
// Its error has a line for each mistake.
func Load(connectorFile, workerFile string, into *config.Config) (*Connector, error) {
	connectorSettings, err := readConfig(connectorFile)
	if err != nil {
		return nil, err
	}
	var workerSettings map[string]string
	if workerFile != "" {
		if workerSettings, err = readConfig(workerFile); err != nil {
			return nil, err
		}
	}
	return translate(connectorSettings, workerSettings, into)
}

func translate(connector, worker map[string]string, into *config.Config) (*Connector, error) {
	found := translateInto(connector, worker, into)
	if len(found.mistakes) == 0 {
		_, err := connect.New(*into.Connect)
		found.mistakes.Add(err)
	}
	if len(found.mistakes) > 0 {
		into.Connect = nil // or whoever checks the config next would report the same mistakes in other words
		return nil, errors.New(strings.Join(found.mistakes, "\n"))
	}
	name := cmp.Or(strings.TrimSpace(connector["name"]), into.Connect.Server)
	return &Connector{Warnings: found.warnings, name: name, public: masked(connector, found.unknown, name)}, nil
}

func translateInto(connectorSettings, workerSettings map[string]string, into *config.Config) *findings {
	found := new(findings)
	open := func(written map[string]string) scope {
		return scope{file: &file{findings: found, written: written, worker: workerSettings, read: map[string]string{}}}
	}
	connector, worker := open(connectorSettings), open(workerSettings)
	const postgres = "io.debezium.connector.postgresql.PostgresConnector"
	if class := connector.required("connector.class"); class == "" {
		return found
	} else if !isClass(class, postgres, "Connector") {
		connector.refuse("connector.class", "is %q, but the relay replaces only %s", class, postgres)
		return found
	}
	connector.exact("name")
	excuseOverridden(connector, worker, into)
	into.Connect = new(translatePipeline(connector, worker))
	if given, err := pgconn.ParseConfig(into.Postgres); into.Postgres != "" && err == nil {
		into.Connect.Database = given.Database
	}
	translateDatabase(connector, into)
	translateSlot(connector, into)
	translateSnapshot(connector, into)
	translateHeartbeat(connector, into)
	translateProducer(connector, worker, into)
	translateTopicCreation(connector, worker, into)
	connector.judge(connectorSection)
	return found
}

// isClass accepts the aliases that Kafka Connect gives a class: its simple name, with or without the kind of plugin.
func isClass(written, class, kind string) bool {
	return written == class || written == simpleName(class) || written == strings.TrimSuffix(simpleName(class), kind)
}

func translateDatabase(connector scope, into *config.Config) {
	database := connector.below("database.")
	port := strconv.FormatInt(database.number("port", 5432, 32), 10)
	hosts := database.list("hostname")
	for i, host := range hosts {
		if _, _, err := net.SplitHostPort(host); err != nil {
			hosts[i] = net.JoinHostPort(strings.Trim(host, "[]"), port)
		}
	}
	address := url.URL{Scheme: "postgres", Host: strings.Join(hosts, ","), Path: "/" + database.text("dbname", "")}
	user, password := database.text("user", ""), database.exact("password")
	if password != "" {
		address.User = url.UserPassword(user, password)
	} else if user != "" {
		address.User = url.User(user)
	}
	parameters := url.Values{}
	if mode := database.choice("sslmode", "prefer", "disable", "allow", "require", "verify-ca", "verify-full"); database.has("sslmode") {
		parameters.Set("sslmode", mode)
	}
	for _, name := range []string{"sslrootcert", "sslcert", "sslkey", "sslpassword"} {
		if value := database.text(name, ""); value != "" {
			parameters.Set(name, value)
		}
	}
	address.RawQuery = strings.ReplaceAll(parameters.Encode(), "+", "%20") // libpq takes a plus literally
	into.Postgres = address.String()
}

func translateSlot(connector scope, into *config.Config) {
	into.Slot = connector.text("slot.name", "debezium")
	into.FailoverSlot = connector.flag("slot.failover", into.FailoverSlot)
	// Debezium does not quote the name, so PostgreSQL folds it.
	into.Publication = connector.text("publication.name", "dbz_publication")
	if unquoted, quoted := strings.CutPrefix(into.Publication, `"`); quoted {
		into.Publication = strings.TrimSuffix(unquoted, `"`)
	} else {
		into.Publication = strings.ToLower(into.Publication)
	}
	mode := connector.choice("publication.autocreate.mode", "all_tables", "filtered", "no_tables", "disabled")
	into.CreatePublication = mode != "disabled"
	into.Publish = &config.PublishRule{
		Tables:      map[string]string{"all_tables": config.AllTables, "filtered": config.CapturedTables}[mode],
		ByPartition: !connector.flag("publish.via.partition.root", false),
	}
	if connector.choice("plugin.name", "decoderbufs", "pgoutput") != "pgoutput" {
		connector.refuse("plugin.name", "is decoderbufs, Debezium's default, and the relay cannot read such a slot. To switch: "+
			"(1) create a publication for the outbox and then a slot, with SELECT pg_create_logical_replication_slot('new_slot', 'pgoutput'); "+
			"(2) let Debezium pass that point, and stop it; "+
			"(3) set plugin.name=pgoutput, slot.name and publication.name in this file, and start the relay; "+
			"(4) drop the old slot")
	}
}

var simpleSelect = regexp.MustCompile(`(?is)^select\s+\*\s+from\s+\S+(?:\s+where\s+(.+?))??(?:\s+order\s+by\s+(\w+)(?:\s+asc)?)?\s*;?$`)

var beyondCondition = regexp.MustCompile(`(?i)\b(order\s+by|limit|offset|union)\b`)

func translateSnapshot(connector scope, into *config.Config) {
	snapshot := connector.below("snapshot.")
	mode := snapshot.choice("mode", "initial", "when_needed", "no_data", "never", "always", "initial_only", "configuration_based")
	if mode == "configuration_based" {
		options := snapshot.below("mode.configuration.based.")
		switch data, stream := options.flag("snapshot.data", false), options.flag("start.stream", false); {
		case data && stream:
			mode = "always"
		case data:
			mode = "initial_only"
		case stream:
			mode = "no_data"
		default:
			options.refuse("start.stream", "is false, and so is snapshot.data, which leaves nothing to publish")
		}
	}
	into.Backfill = cmp.Or(map[string]string{"no_data": "none", "never": "none", "always": "always"}[mode], "all")
	if mode == "initial_only" {
		// The stream is still read, so that the slot retains no WAL.
		into.Connect.Skip, into.Connect.Prefixes = []string{"insert", "update", "delete"}, connect.Selection{Exclude: []string{"(?s).*"}}
		snapshot.warn("mode", "asks for the existing rows only, so no later event is published")
	}

	const subset = "include.collection.list"
	if tables := snapshot.list(subset); tables != nil && into.Backfill != "none" && !slices.Equal(tables, into.Connect.Tables.Include) {
		snapshot.refuse(subset, "must be the same as table.include.list, as the relay backfills every captured table")
	}

	const overrides = "select.statement.overrides"
	tables := snapshot.list(overrides)
	for _, table := range tables {
		name := overrides + "." + table
		parts := simpleSelect.FindStringSubmatch(snapshot.text(name, "select * from t"))
		captured := into.Connect.Tables.Include
		isOnlyTable := len(captured) == 1 && strings.EqualFold(strings.ReplaceAll(captured[0], `\.`, "."), table)
		switch {
		case into.Backfill == "none":
		case parts == nil || beyondCondition.MatchString(parts[1]) || !isOnlyTable:
			snapshot.refuse(name, "only SELECT * FROM table [WHERE condition] [ORDER BY column] is supported, "+
				"for the one table of table.include.list")
		default:
			into.BackfillWhere, into.BackfillOrderBy = parts[1], strings.ToLower(parts[2])
		}
	}
}

func translateHeartbeat(connector scope, into *config.Config) {
	interval := connector.number("heartbeat.interval.ms", 0, 32)
	if interval <= 0 {
		return // the relay's own beats go on, and give no records
	}
	const shortest = 10 * time.Millisecond
	into.HeartbeatInterval = max(time.Duration(interval)*time.Millisecond, shortest)
	into.HeartbeatQuery = connector.text("heartbeat.action.query", "")
	prefix := connector.text("topic.heartbeat.prefix", "__debezium-heartbeat")
	into.Connect.HeartbeatTopic = cmp.Or(connector.text("topic.heartbeat.name", ""), prefix+cmp.Or(into.Connect.Delimiter, ".")+into.Connect.Server)
}
