package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/internal/deadletter"
	"cdc-relay/test/rig"
)

// stallLimit is how long a contender may publish nothing before its run counts as failed.
const stallLimit = 40 * time.Second

var drainMetrics = []metric{rate, cpuPerEvent, peakRSS, postgresPerEvent, brokerPerEvent}

func (l *lab) measureDrain(t rig.T) {
	contenders := l.choose([]string{relay, relayConnect, relayExactlyOnce, debeziumDefault, debeziumTuned, debeziumSmall, discard, recvlogical},
		relayKind, debeziumKind, discardKind, recvlogicalKind)
	s := shape{name: "drain", load: load{events: l.Events}.withDefaults()}
	got := l.drainInTurn(s, l.buildBacklog(t, s.load), contenders)
	l.report(fmt.Sprintf("Draining %s events of 1 KB, one per transaction", number(float64(s.events))), contenders, got, drainMetrics...)
}

func (l *lab) drainInTurn(s shape, b *backlog, contenders []contender) results {
	contenders = slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool {
		return !l.try(s.name+": warming up "+c.name, func(rig.T) { l.warmUp(c, s, b) })
	})
	var reference map[string]string
	return l.inTurn(s.name, contenders, func(t rig.T, c contender, round int) figures {
		if c.kind == discardKind || c.kind == recvlogicalKind {
			return l.read(t, c, b)
		}
		j := l.backlogJob(t, s, b)
		ends, err := j.target.ends(j.target.names[:1])
		require.NoError(t, err)
		got := l.drain(t, c, j)
		if round == 0 {
			records := l.sample(t, j.target, ends[0])
			if reference == nil {
				reference = records
			}
			requireSameRecords(t, reference, records)
		}
		return got
	})
}

func (l *lab) backlogJob(t rig.T, s shape, b *backlog) job {
	j := job{shape: s, db: b.db, target: b.shared}
	if j.target == nil {
		j.target = l.createTopics(t, 1)
	}
	if b.parked > 0 {
		l.kafka.CreateTopic(t, j.target.prefix+"refused", 3, map[string]string{"max.message.bytes": "500"})
	}
	j.slot = b.copySlot(t)
	return j
}

// warmUp has the JVMs compile what the shape needs: a new one at length, and a used one if the shape takes other code.
func (l *lab) warmUp(c contender, s shape, b *backlog) {
	otherCode := s.properties != nil || s.tls || s.backfill || s.compression != ""
	var events int
	switch {
	case c.kind == debeziumKind && l.worker(c).handled < l.WarmUp:
		events = l.WarmUp
	case c.kind == debeziumKind && otherCode, c.kind == relayKind && !l.warm:
		events = min(l.WarmUp, b.events)
	}
	for passes := 0; events > 0 && passes < 5; passes++ {
		part := min(events, b.events)
		if b.shared != nil {
			part = b.events // the next run counts from where this one ends
		}
		succeeded := rig.Try(func(t rig.T) {
			j := l.backlogJob(t, s, b)
			before := j.target.estimate(t)
			r := l.start(t, c, j)
			l.watch(t, r, j.target, before, part, 0)
			r.stop()
		})
		if !succeeded {
			l.t.FailNow()
		}
		if c.kind == debeziumKind {
			l.worker(c).handled += part
		}
		l.warm, events = true, events-part
		l.progress("%s: warmed up %s", s.name, c.name)
	}
}

// moment is the state of a drain at one time.
type moment struct {
	at             time.Time
	records        int
	cpu, brokerCPU time.Duration
}

// watch returns when the first records were seen and when the last, once there are enough and none came for the settling time.
// It polls often only near these two moments.
func (l *lab) watch(t rig.T, r running, target *topics, before, events int, settling time.Duration) (first, last moment) {
	const shortest, longest = 4 * time.Millisecond, 250 * time.Millisecond
	last.at = time.Now()
	for {
		now := moment{records: target.estimate(t) - before, at: time.Now(), cpu: cpuTime(t, r.Process), brokerCPU: l.brokerCPU(t)}
		if now.records > last.records {
			last = now
		}
		if first.records == 0 {
			first = last
		}
		if last.records >= events && now.at.Sub(last.at) >= settling {
			return first, last
		}
		require.Less(t, now.at.Sub(last.at), stallLimit, "stalled after %d of %d events", last.records, events)
		pause := shortest
		if done := last.records - first.records; done > 0 {
			elapsed := last.at.Sub(first.at)
			remaining := time.Duration(float64(elapsed) * float64(events-last.records) / float64(done))
			pause = max(shortest, min(remaining/3, elapsed, longest))
		}
		time.Sleep(pause)
	}
}

// drain measures from the first record in Kafka to the last, which leaves start-up out.
func (l *lab) drain(t rig.T, c contender, j job) figures {
	// Transaction markers take offsets too, so the count alone does not tell the end.
	transactional, settling := slices.Contains(c.flags, "--exactly-once"), time.Duration(0)
	if transactional {
		settling = 300 * time.Millisecond
	}
	before, postgresBefore := j.target.count(t, j.target.names), l.postgresCPU(t)
	r := l.start(t, c, j)
	first, last := l.watch(t, r, j.target, before, j.events, settling)
	r.Eventually("all topics are complete", func() bool { return j.target.count(t, j.target.names)-before >= j.events })
	if j.parked > 0 {
		r.Eventually("all bad events are parked", func() bool {
			return rig.Value[int](j.db, "SELECT count(*) FROM "+deadletter.Table+" WHERE relay = $1", j.slot) == j.parked
		})
	}
	got := figures{peakRSS: float64(r.PeakRSS()) / 1e6}
	r.stop()
	dropSlot(t, j.db, j.slot)
	if !transactional {
		require.Equal(t, j.events, j.target.count(t, j.target.names)-before, "records in Kafka")
	}
	require.Greater(t, last.records, first.records, "the backlog is too small to time")

	events := float64(j.events) * float64(last.records-first.records) / float64(last.records)
	got[rate] = events / last.at.Sub(first.at).Seconds()
	got[cpuPerEvent] = microseconds(last.cpu-first.cpu) / events
	got[postgresPerEvent] = microseconds(l.postgresCPU(t)-postgresBefore) / float64(j.events)
	if l.Kafka == rig.RealKafka {
		got[brokerPerEvent] = microseconds(last.brokerCPU-first.brokerCPU) / events
	}
	return got
}

// read measures a program that publishes nothing, from its start to its exit.
func (l *lab) read(t rig.T, c contender, b *backlog) figures {
	slot := b.copySlot(t)
	cmd := l.pg.Command("pg_recvlogical", "--dbname", b.db.URL, "--slot", slot, "--start", "--no-loop", "--endpos", b.end.String(),
		"--file=/dev/null", "--fsync-interval=0", "-o", "proto_version=1", "-o", "messages=true", "-o", "publication_names="+publication)
	if c.kind == discardKind {
		if l.discard == "" {
			l.discard = rig.Build(l.t, "test/bench/discard")
		}
		args := []string{"-postgres", b.db.URL, "-slot", slot, "-publication", publication, "-events", strconv.Itoa(b.events)}
		cmd = exec.Command(l.discard, append(args, c.flags...)...)
	}
	postgresBefore, started := l.postgresCPU(t), time.Now()
	process := rig.StartProcess(t, cmd)
	require.Zero(t, process.Wait(), "exit code")
	elapsed, events := time.Since(started), float64(b.events)
	dropSlot(t, b.db, slot)
	return figures{
		rate: events / elapsed.Seconds(), cpuPerEvent: microseconds(process.CPUTime()) / events,
		postgresPerEvent: microseconds(l.postgresCPU(t)-postgresBefore) / events,
	}
}

func microseconds(d time.Duration) float64 { return d.Seconds() * 1e6 }
