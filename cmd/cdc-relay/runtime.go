package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// limitThreads keeps Go to one thread, unless the operator has chosen. One is faster than any walsender, and more
// spend their time waking each other. Only compression has enough work for several.
func limitThreads(compresses bool) {
	switch {
	case os.Getenv("GOMAXPROCS") != "":
	case compresses:
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	default:
		runtime.GOMAXPROCS(1)
	}
}

// garbageAllowance is how much garbage may pile up between collections. Nearly all of it is sarama's request buffers,
// which grow with the rate and not with the live heap. Go's own rule, as much again as is live, would collect
// without pause while the relay keeps up, and double the memory when its buffer is full.
const garbageAllowance = 8 << 20

// paceCollector sets the collector's target anew after each collection, unless the operator has set one.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	var adjust func(percent uint64)
	adjust = func(percent uint64) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		// A floor keeps the work linear for a large heap. Each change stops the world, so small ones are left out.
		wanted := max(100*garbageAllowance/max(live[0].Value.Uint64(), 4<<20), 25)
		if 5*wanted < 4*percent || 4*wanted > 5*percent {
			percent = wanted
			debug.SetGCPercent(int(percent))
		}
		runtime.AddCleanup(new(*byte), adjust, percent)
	}
	adjust(100)
}
