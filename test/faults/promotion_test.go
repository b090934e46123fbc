package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

// pair is a workload on a primary that has a physical standby.
type pair struct {
	*workload
	primary, standby *rig.Postgres
}

// startPair gives the relay a URL with both hosts.
func startPair(t *testing.T, version int, standbySettings map[string]string) *pair {
	t.Helper()
	primary := rig.StartPostgres(t, rig.PostgresOptions{Version: version})
	p := &pair{workload: newWorkload(t, primary, rig.SharedKafka(t)), primary: primary}
	p.standby = primary.StartStandby(t, "standby", standbySettings)
	p.PostgresURL = rig.PostgresURL("postgres", p.standby.Addr+","+primary.Addr, p.DB.Name)
	return p
}

// promote leaves the workload on the standby. The load must have stopped.
func (p *pair) promote() {
	p.standby.Promote()
	p.DB = p.standby.Database(p.t, p.DB.Name)
}

func TestAFailoverThatLosesTheSlotStopsEveryCopy(t *testing.T) {
	t.Parallel()
	p := startPair(t, 0, nil)
	copies := []*rig.Relay{p.StartStreaming(atLeastOnce.flags()...), p.Start(atLeastOnce.flags()...)}
	waitRole(copies[1], "standby")
	p.commit(burst{})
	p.WaitConfirmed()
	p.primary.Stop(rig.Fast)
	p.promote()
	for _, relay := range copies {
		result := relay.Result()
		require.Equal(t, 3, result.Code, result.Output)
		require.Contains(t, result.Output, "is gone")
	}
	require.Zero(t, p.DB.ConfirmedLSN(p.Name), "a new slot would hide the gap")
}
