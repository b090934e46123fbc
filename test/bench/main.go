// Command bench measures the relay beside Debezium. docs/benchmarks.md describes the method.
package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"cdc-relay/test/rig"
)

type options struct {
	Measures   []string `default:"drain,latency,start,idle" enum:"drain,latency,start,idle,wide" help:"Any of ${enum}."`
	Shapes     []string `help:"Wide shapes, instead of all: ${shapes}."`
	Contenders []string `help:"Instead of each measure's own: ${contenders}."`
	Relay      []string `sep:"none" placeholder:"'NAME [VAR=value...] [BINARY] [--flag...]'" help:"Add a relay. Repeatable."`
	Debezium   []string `sep:"none" placeholder:"'NAME [-JVMflag...] [property=value...]'" help:"Add a variant of tuned Debezium. Repeatable."`
	Discard    []string `sep:"none" placeholder:"'NAME [-flag...]'" help:"Add a variant of the discarding reader. Repeatable."`

	Runs        int           `default:"5" help:"Measured runs of each contender."`
	Events      int           `default:"500000" help:"Events in the drain's backlog."`
	Scale       float64       `default:"1" help:"Factor for the wide shapes' backlogs."`
	WarmUp      int           `default:"500000" help:"Events that a new JVM handles before it is measured."`
	Rate        int           `default:"2000" help:"Events a second while latency is measured."`
	LatencyTime time.Duration `default:"4s" help:"Length of one run of latency."`
	IdleTime    time.Duration `default:"10s" help:"Length of one run of idling."`

	Postgres int           `default:"18" help:"Major version of PostgreSQL."`
	Kafka    rig.KafkaKind `default:"real" enum:"real,fake" help:"The fake broker needs no Java, and only serves to try the harness."`
	Chart    string        `type:"path" placeholder:"FILE" help:"Draw the drain and latency as an SVG."`
}

func newParser(into *options) *kong.Kong {
	return kong.Must(into, kong.Name("bench"), kong.Vars{
		"shapes": strings.Join(shapeNames(), ", "), "contenders": strings.Join(names(builtIn), ", "),
	})
}

// Validate is called by the parser.
func (o *options) Validate() error {
	if min(o.Runs, o.Events, o.Rate) < 1 || o.Scale <= 0 || min(o.LatencyTime, o.IdleTime) <= 0 {
		return fmt.Errorf("runs, sizes and times must be above zero")
	}
	for _, name := range o.Shapes {
		if !slices.Contains(shapeNames(), name) {
			return fmt.Errorf("there is no shape %q", name)
		}
	}
	known := names(slices.Concat(builtIn, o.added()))
	for _, name := range o.Contenders {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no contender %q", name)
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(known)))) < len(known) || slices.Contains(known, "") {
		return fmt.Errorf("each contender needs a name of its own")
	}
	return nil
}

func main() {
	var o options
	parser := newParser(&o)
	_, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	os.Exit(rig.Run(func(t rig.T) { run(t, o, os.Stdout) }))
}

// run writes Markdown to out. A missed target is a result, but a failed run fails t, after all others have run.
func run(t rig.T, o options, out io.Writer) results {
	l := startLab(t, o, out)
	l.describe()
	measures := map[string]func(rig.T){
		"drain": l.measureDrain, "latency": l.measureLatency, "start": l.measureStart, "idle": l.measureIdle, "wide": l.measureWide,
	}
	for _, name := range o.Measures {
		l.try(name, measures[name])
	}
	l.printTargets()
	if o.Chart != "" {
		drawChart(t, o.Chart, l.results)
	}
	if len(l.failures) > 0 {
		t.Errorf("failed: %s", strings.Join(l.failures, "; "))
	}
	return l.results
}
