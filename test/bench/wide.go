package main

import (
	"fmt"
	"slices"

	"cdc-relay/test/rig"
)

func (l *lab) measureWide(rig.T) {
	var shapes []shape
	for _, s := range wideShapes {
		if l.Shapes == nil || slices.Contains(l.Shapes, s.name) {
			s.events = int(float64(s.events) * l.Scale)
			s.load = s.withDefaults()
			shapes = append(shapes, s)
		}
	}
	l.printHeader("Other shapes", slices.Concat([]string{"Shape", "Events", "Contender"}, titles(drainMetrics), []string{"Beats tuned Debezium"}))
	byShape := map[string]results{}
	for len(shapes) > 0 {
		sharing := 1
		for sharing < len(shapes) && shapes[sharing].load == shapes[0].load {
			sharing++
		}
		l.try(shapes[0].name, func(t rig.T) {
			b := l.buildBacklog(t, shapes[0].load)
			for _, s := range shapes[:sharing] {
				byShape[s.name] = l.measureShape(s, b)
			}
		})
		shapes = shapes[sharing:]
	}
	if base, tenfold := byShape[baseShape][relay], byShape[tenfoldShape][relay]; base != nil && tenfold != nil {
		l.results.add(relay, figures{
			tenfoldTime: 10 * median(base[rate]) / median(tenfold[rate]), tenfoldMemory: median(tenfold[peakRSS]) / median(base[peakRSS]),
		})
	}
}

func (l *lab) measureShape(s shape, b *backlog) results {
	kinds := []kind{relayKind}
	if !s.relayOnly {
		kinds = append(kinds, debeziumKind)
	}
	if !s.tls && !s.backfill {
		kinds = append(kinds, discardKind, recvlogicalKind)
	}
	contenders := l.choose([]string{relay, debeziumTuned}, kinds...)
	got := l.drainInTurn(s, b, contenders)
	for _, c := range contenders {
		var comparison string
		if own, rival := got[c.name], got[debeziumTuned]; c.kind == relayKind && own != nil && rival != nil {
			ratio := median(own[rate]) / median(rival[rate])
			comparison = fmt.Sprintf("%s×, %s", number(ratio), verdict(ratio > 1))
		}
		l.printRow(slices.Concat([]string{s.name, number(float64(s.events)), c.name}, got.cells(c.name, drainMetrics), []string{comparison}))
	}
	return got
}
