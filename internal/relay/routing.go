package relay

import (
	"errors"
	"reflect"

	"cdc-relay/decoder"
	"cdc-relay/internal/config"
	"cdc-relay/internal/kafka"
	"cdc-relay/router"
	"cdc-relay/router/connect"
	"cdc-relay/slot"
)

// Routing is the router that a config asks for.
type Routing struct {
	router.Router
	outbox *router.Outbox // nil with Connect's formats, which choose their tables by pattern
	// named are the tables that the config names. They must exist, unless they are optional.
	named    []router.TableName
	optional bool
}

// NewRouting reports all mistakes in the rules together.
func NewRouting(cfg *config.Config) (*Routing, error) {
	if cfg.Connect != nil {
		compiled, err := connect.New(*cfg.Connect)
		if cfg.Table != nil || cfg.Tables != nil || cfg.MessagePrefix != "" || !reflect.ValueOf(cfg.Rule).IsZero() {
			err = errors.Join(err, errors.New("table, message-prefix, topic, header and the column settings have no effect with a Debezium config; "+
				"change the connector's properties instead"))
		}
		return &Routing{Router: compiled}, err
	}
	r := &Routing{}
	var tables []router.TableRule
	for _, name := range cfg.Table {
		tables = append(tables, router.TableRule{Name: name})
	}
	if tables = append(tables, cfg.Tables...); len(tables) == 0 {
		tables, r.optional = []router.TableRule{{Name: router.DefaultTable.String()}}, cfg.MessagePrefix != ""
	}
	for _, table := range tables {
		if name, err := router.ParseTableName(table.Name); err == nil { // NewOutbox reports the others
			r.named = append(r.named, name)
		}
	}
	var err error
	r.outbox, err = router.NewOutbox(cfg.Rule, tables, cfg.MessagePrefix)
	r.Router = r.outbox
	return r, err
}

// check reports a table none of whose rows could be published.
func (r *Routing) check(table *router.Table) error {
	if r.outbox != nil {
		return r.outbox.Check(table)
	}
	blank := router.Event{
		Source: router.Source{Table: table, Data: []byte{byte(decoder.Insert)}},
		Change: decoder.Message{Kind: decoder.Insert, New: make(decoder.Tuple, len(table.Columns))},
	}
	if _, err := r.Route(&blank, new(router.Record)); errors.Is(err, connect.ErrPlainChange) {
		return err
	}
	return nil
}

// Record fills the record, and reports whether the event gives one. With a refusal it belongs in the dead letters.
func (r *Routing) Record(event *router.Event, record *router.Record) (bool, *kafka.Refusal) {
	record.Reset()
	publish, err := r.Route(event, record)
	if err == nil && !publish {
		return false, nil
	}
	topicErr := router.CheckTopic(record.Topic)
	if topicErr != nil {
		record.Topic = nil // so that it holds no key back
	}
	switch {
	case errors.Is(err, router.ErrNullTopic):
		return true, &kafka.Refusal{Reason: kafka.InvalidTopic, Detail: err.Error()}
	case err != nil:
		return true, &kafka.Refusal{Reason: kafka.Malformed, Detail: err.Error()}
	case topicErr != nil:
		return true, &kafka.Refusal{Reason: kafka.InvalidTopic, Detail: topicErr.Error()}
	}
	return true, nil
}

// RecordStored is Record for the source of a dead letter.
func (r *Routing) RecordStored(source *router.Source, text *slot.Transcoder, record *router.Record) (bool, *kafka.Refusal) {
	event := router.Event{Source: *source}
	if err := event.Change.Decode(source.Data); err != nil {
		record.Reset()
		return true, &kafka.Refusal{Reason: kafka.Malformed, Detail: err.Error()}
	}
	text.Convert(&event.Change)
	return r.Record(&event, record)
}
