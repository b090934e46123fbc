package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

// drawChart draws a panel of bars for each metric that was measured: the median, and a line over the range.
func drawChart(t rig.T, path string, got results) {
	const width, labelWidth, barWidth, rowHeight = 760, 190, 480, 22
	panels := []struct {
		metric metric
		title  string
	}{
		{rate, "Events a second from a backlog (more is better)"},
		{cpuPerEvent, "CPU per event, µs (less is better)"},
		{peakRSS, "Peak memory, MB (less is better)"},
		{p99Latency, "Commit to consumer, p99, ms (less is better)"},
	}
	colours := map[kind]string{relayKind: "#1b7f5c", debeziumKind: "#c9772b", discardKind: "#9aa0a6", recvlogicalKind: "#9aa0a6", directKind: "#9aa0a6"}
	var body strings.Builder
	y := 0
	for _, panel := range panels {
		shown := slices.DeleteFunc(slices.Clone(builtIn), func(c contender) bool { return got[c.name][panel.metric] == nil })
		if len(shown) == 0 {
			continue
		}
		var highest float64
		for _, c := range shown {
			highest = max(highest, slices.Max(got[c.name][panel.metric]))
		}
		y += rowHeight * 3 / 2
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, panel.title)
		for _, c := range shown {
			y += rowHeight
			values, scale := got[c.name][panel.metric], barWidth/highest
			low, high := labelWidth+scale*slices.Min(values), labelWidth+scale*slices.Max(values)
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y, c.name)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, labelWidth, y-12, scale*median(values), colours[c.kind])
			fmt.Fprintf(&body, `<path d="M%.1f %dH%.1f" stroke="#222"/>`, low, y-4, high)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", high+6, y, number(median(values)))
		}
	}
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">
<title>cdc-relay beside Debezium</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+rowHeight, &body)
	require.NoError(t, os.WriteFile(path, []byte(svg), 0o644))
}
