package main

import (
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"cdc-relay/router/connect"
	"cdc-relay/test/rig"
)

// brokerJVM is what kafka-server-start.sh sets.
var brokerJVM = []string{
	"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

// lab holds the servers, which all measures share, and the results so far.
type lab struct {
	options
	t       rig.T // lasts as long as the servers
	out     io.Writer
	started time.Time

	pg      *rig.Postgres
	kafka   *rig.Kafka
	brokers string // with no proxy in between
	caFile  string
	discard string // the binary, once it is built
	workers map[string]*worker
	warm    bool // the broker has taken a backlog

	results  results
	failures []string
}

func startLab(t rig.T, o options, out io.Writer) *lab {
	l := &lab{options: o, t: t, out: out, started: time.Now(), workers: map[string]*worker{}, results: results{}}
	rig.ReleaseBinary(t)
	authority := rig.NewAuthority(t)
	server := authority.Issue(t, "127.0.0.1")
	l.caFile = rig.WriteFile(t, "ca.pem", authority.CertPEM)

	l.pg = rig.InitPostgres(t, rig.PostgresOptions{Version: o.Postgres, Settings: map[string]string{
		"shared_buffers": "512MB", "ssl": "on",
		// Nothing but the contender works during a run, and a finished backlog's WAL is freed at once.
		"autovacuum": "off", "max_wal_size": "64GB", "checkpoint_timeout": "1d", "wal_recycle": "off", "wal_init_zero": "off",
	}})
	l.pg.WriteFile("server.crt", server.CertPEM)
	l.pg.WriteFile("server.key", server.KeyPEM)
	l.pg.Start()

	if o.Kafka == rig.FakeKafka {
		l.kafka = rig.StartKafka(t, rig.KafkaOptions{Kind: o.Kafka})
		l.brokers = l.kafka.Bootstrap()
		return l
	}
	l.kafka = rig.StartKafka(t, rig.KafkaOptions{
		Kind: o.Kafka, JVMFlags: brokerJVM, Proxied: true, Listeners: map[string]string{"DIRECT": "PLAINTEXT", "TLS": "SSL"},
		Properties: map[string]string{
			"ssl.keystore.type": "PEM", "ssl.keystore.key": server.KeyPEM, "ssl.keystore.certificate.chain": server.CertPEM,
			"log.segment.delete.delay.ms": "0", "log.initial.task.delay.ms": "0", "broker.session.timeout.ms": "60000",
		},
	})
	l.kafka.Proxies[0].Delay(farRoundTrip / 2)
	l.brokers = l.kafka.Listener("DIRECT")
	return l
}

// try runs a step whose failure must not end the others.
func (l *lab) try(what string, step func(rig.T)) bool {
	succeeded := rig.Try(step)
	if !succeeded {
		l.progress("%s FAILED", what)
		l.failures = append(l.failures, what)
	}
	return succeeded
}

func (l *lab) progress(format string, args ...any) {
	l.t.Logf("%6.1fs %s", time.Since(l.started).Seconds(), fmt.Sprintf(format, args...))
}

func (l *lab) describe() {
	proc, err := procfs.NewDefaultFS()
	require.NoError(l.t, err)
	cpus, err := proc.CPUInfo()
	require.NoError(l.t, err)
	memory, err := proc.Meminfo()
	require.NoError(l.t, err)
	load, err := proc.LoadAvg()
	require.NoError(l.t, err)
	var system unix.Utsname
	require.NoError(l.t, unix.Uname(&system))
	broker := "Kafka " + rig.KafkaVersion
	if l.Kafka == rig.FakeKafka {
		broker = "an in-process broker"
	}
	fmt.Fprintf(l.out, "%d cores of %s, %s, Linux %s, load %.1f at the start. PostgreSQL %s, %s, Debezium %s, %s.\n"+
		"Medians of %d runs, with the lowest and the highest in brackets.\n",
		runtime.NumCPU(), cpus[0].ModelName, humanize.IBytes(*memory.MemTotalBytes), unix.ByteSliceToString(system.Release[:]), load.Load1,
		rig.Value[string](l.pg.Database(l.t, "postgres"), "SHOW server_version"), broker, connect.DebeziumVersion, runtime.Version(), l.Runs)
}

// cpuTime reads a running process's own clock, because /proc counts only in steps of 10 ms.
func cpuTime(t rig.T, process *rig.Process) time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	require.NoError(t, unix.ClockGettime(int32(^process.PID()<<3|schedulerClock), &used), "the process has ended")
	return time.Duration(used.Nano())
}

func (l *lab) brokerCPU(t rig.T) time.Duration {
	if l.Kafka == rig.FakeKafka {
		return 0
	}
	return cpuTime(t, l.kafka.BrokerProcess(0))
}

// postgresCPU sums the server's processes, those that have ended included. During a drain nearly all of it is the walsender's.
func (l *lab) postgresCPU(t rig.T) time.Duration {
	postmaster, err := procfs.NewProc(l.pg.Process.PID())
	require.NoError(t, err)
	ended := func() int {
		stat, err := postmaster.Stat()
		require.NoError(t, err)
		return stat.CUTime + stat.CSTime
	}
	for {
		before, living := ended(), 0
		processes, err := procfs.AllProcs()
		require.NoError(t, err)
		for _, process := range processes {
			if stat, err := process.Stat(); err == nil && stat.PPID == postmaster.PID {
				living += int(stat.UTime + stat.STime)
			}
		}
		if ended() == before { // or one was counted twice, or not at all
			return time.Duration(before+living) * 10 * time.Millisecond
		}
	}
}
