package main

import (
	"path/filepath"
	"slices"
	"time"

	"cdc-relay/test/rig"
)

func commitOne(db *rig.Database) {
	db.Exec("INSERT INTO outbox (aggregatetype, aggregateid, type, payload) VALUES ('t0', 'order-0', 'Created', '{}')")
}

// measureStart times restarts: each contender has run on its slot before, and one event waits for it.
func (l *lab) measureStart(t rig.T) {
	contenders := l.choose([]string{relay, debeziumTuned}, relayKind, debeziumKind)
	jobs, dir := map[string]job{}, rig.TempDir(t)
	for _, c := range contenders {
		jobs[c.name] = l.liveJob(t, l.newOutbox(t, "jsonb"))
	}
	launch := func(t rig.T, c contender) figures {
		j := jobs[c.name]
		commitOne(j.db)
		before, started := j.target.estimate(t), time.Now()
		var r running
		if c.kind == debeziumKind {
			options := l.workerOptions(c)
			options.Properties = map[string]string{"offset.storage.file.filename": filepath.Join(dir, j.slot)}
			options.Connectors = []map[string]string{l.connector(c, j)}
			process := rig.LaunchConnect(t, options).Process
			r = running{process, func() { process.Stop() }}
		} else {
			r = l.start(t, c, j)
		}
		first, _ := l.watch(t, r, j.target, before, 1, 0)
		r.stop()
		return figures{startTime: microseconds(first.at.Sub(started)) / 1000}
	}
	got := l.inTurn("start", contenders, func(t rig.T, c contender, round int) figures {
		if round == 0 {
			launch(t, c)
		}
		return launch(t, c)
	})
	l.report("From a restart to the first event in Kafka", contenders, got, startTime)
}

// measureIdle has all contenders wait at once, as none of them keeps the machine busy.
func (l *lab) measureIdle(t rig.T) {
	contenders := l.choose([]string{relay, debeziumDefault, debeziumTuned}, relayKind, debeziumKind)
	taken := map[*worker]bool{} // a worker's CPU can be put down to only one connector
	contenders = slices.DeleteFunc(contenders, func(c contender) bool {
		if c.kind != debeziumKind {
			return false
		}
		w := l.worker(c)
		shared := taken[w]
		taken[w] = true
		return shared
	})
	var idlers []running
	for _, c := range contenders {
		j := l.liveJob(t, l.newOutbox(t, "jsonb"))
		r := l.startStreaming(t, c, j)
		commitOne(j.db)
		l.watch(t, r, j.target, 0, 1, l.IdleTime/10)
		idlers = append(idlers, r)
	}
	got := results{}
	for range l.Runs {
		var before []time.Duration
		started := time.Now()
		for _, r := range idlers {
			before = append(before, cpuTime(t, r.Process))
		}
		time.Sleep(l.IdleTime)
		for i, r := range idlers {
			got.add(contenders[i].name, figures{idleCPU: 100 * (cpuTime(t, r.Process) - before[i]).Seconds() / time.Since(started).Seconds()})
		}
	}
	l.report("With nothing to publish", contenders, got, idleCPU)
}
