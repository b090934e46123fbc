package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"cdc-relay/test/rig"
)

// metric is the title of a column.
type metric string

const (
	rate             metric = "Events/s"
	cpuPerEvent      metric = "CPU, µs/event"
	peakRSS          metric = "Peak RSS, MB"
	postgresPerEvent metric = "PostgreSQL, µs/event"
	brokerPerEvent   metric = "Broker, µs/event"
	medianLatency    metric = "Median latency, ms"
	p99Latency       metric = "p99 latency, ms"
	startTime        metric = "Start, ms"
	idleCPU          metric = "Idle, % of a core"
	tenfoldTime      metric = "Time for ten times the backlog"
	tenfoldMemory    metric = "Memory for ten times the backlog"
)

// figures are what one run gave.
type figures map[metric]float64

func (f figures) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(f)) {
		parts = append(parts, fmt.Sprintf("%s: %s", m, number(f[m])))
	}
	return strings.Join(parts, "; ")
}

// results are the figures of all runs, by contender.
type results map[string]map[metric][]float64

func (r results) add(contender string, run figures) {
	if r[contender] == nil {
		r[contender] = map[metric][]float64{}
	}
	for m, value := range run {
		r[contender][m] = append(r[contender][m], value)
	}
}

// inTurn runs the contenders in alternation. One that fails drops out, and has no results.
func (l *lab) inTurn(what string, contenders []contender, once func(t rig.T, c contender, round int) figures) results {
	got := results{}
	for round := range l.Runs {
		contenders = slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool {
			succeeded := l.try(what+": "+c.name, func(t rig.T) {
				run := once(t, c, round)
				got.add(c.name, run)
				l.progress("%s %d/%d %-22s %s", what, round+1, l.Runs, c.name, run)
			})
			if !succeeded {
				delete(got, c.name)
			}
			return !succeeded
		})
	}
	return got
}

// quantile interpolates between neighbours. Without values it is NaN.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	whole, fraction := math.Modf(q * float64(len(sorted)-1))
	i := int(whole)
	return sorted[i] + fraction*(sorted[min(i+1, len(sorted)-1)]-sorted[i])
}

func median(values []float64) float64 { return quantile(values, 0.5) }

// number has three significant digits.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

func (r results) cells(contender string, metrics []metric) []string {
	cells := make([]string, len(metrics))
	if r[contender] == nil {
		cells[0] = "failed"
	}
	for i, m := range metrics {
		if values := r[contender][m]; len(values) == 1 {
			cells[i] = number(values[0])
		} else if values != nil {
			cells[i] = fmt.Sprintf("%s (%s–%s)", number(median(values)), number(slices.Min(values)), number(slices.Max(values)))
		}
	}
	return cells
}

func titles(metrics []metric) (titles []string) {
	for _, m := range metrics {
		titles = append(titles, string(m))
	}
	return titles
}

func (l *lab) printRow(cells []string) { fmt.Fprintf(l.out, "| %s |\n", strings.Join(cells, " | ")) }

func (l *lab) printHeader(title string, columns []string) {
	fmt.Fprintf(l.out, "\n### %s\n\n", title)
	l.printRow(columns)
	fmt.Fprintf(l.out, "|%s\n", strings.Repeat("---|", len(columns)))
}

// report prints a measure's table, and keeps its results for the targets and the chart.
func (l *lab) report(title string, contenders []contender, got results, metrics ...metric) {
	l.printHeader(title, append([]string{"Contender"}, titles(metrics)...))
	for _, c := range contenders {
		l.printRow(append([]string{c.name}, got.cells(c.name, metrics)...))
		l.results.add(c.name, nil)
		maps.Copy(l.results[c.name], got[c.name])
	}
}
