package main

import (
	"context"
	"fmt"
	"log/slog"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
)

func init() { register("setup", "Create the table, publication, state schema and slot.", &setupVerb{}) }

type setupVerb struct {
	PrintSQL  bool `name:"print-sql" xor:"mode" help:"Connect to nothing, and print the SQL for a DBA."`
	AcceptGap bool `xor:"mode" help:"Go on after exit code 3, without the events that may be missing. It accepts that one gap, and republishes nothing."`
	Drain     bool `xor:"mode" help:"Before a major upgrade, with the applications stopped: publish all that is committed, and record that."`
	Resume    bool `xor:"mode" help:"After that upgrade: create the slot again, if no row was written meanwhile."`
}

func (*setupVerb) Help() string {
	return `Creates only what is missing. No relay may be running. From now on the slot keeps WAL, so start the relay soon.

Examples:

    cdc-relay setup --postgres postgres://relay@db/shop --kafka broker:9092
    cdc-relay setup --postgres postgres://relay@db/shop --print-sql > relay.sql
    cdc-relay setup --config relay.yaml --accept-gap`
}

func (v *setupVerb) Run(ctx context.Context, cfg *config.Config, log *slog.Logger) error {
	if v.PrintSQL {
		sql, err := relay.SetupSQL(cfg)
		if err != nil {
			return usageError(err)
		}
		_, err = fmt.Print(sql)
		return err
	}
	r, err := relay.New(cfg, log)
	if err != nil {
		return usageError(err)
	}
	options := relay.SetupOptions{AcceptGap: v.AcceptGap, Drain: v.Drain, Resume: v.Resume}
	if options == (relay.SetupOptions{}) {
		if err := r.CreateTables(ctx); err != nil {
			return err
		}
	}
	if err := r.Setup(ctx, options); err != nil {
		return err
	}
	if !v.Drain {
		log.Info("ready for cdc-relay run")
	}
	return nil
}
