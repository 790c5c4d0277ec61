package control_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func TestOverviewLeavesOutLostHosts(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 16)
	s.submit("ann", job("first", 3, 4, 1000))
	s.addHost("b", 8, 16)
	s.silent["b"] = true
	s.pass(time.Minute)

	totals, glances := s.Overview()
	require.Equal(t, []control.Glance{{Name: "a", Full: 75}, {Name: "b", State: cluster.HostLost}}, glances)
	require.Equal(t, control.Totals{
		At: s.now, Hosts: 2, HostsOn: 1, Lost: 1, VMs: 1, Placed: 1,
		CPU: control.Occupancy{Capacity: 4, Allocated: 3}, Memory: control.Occupancy{Capacity: 16 * gibibyte, Allocated: 4 * gibibyte},
	}, totals)
}

func TestOutlookForetellsTheQueue(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 16)
	s.submit("ann", job("first", 3, 1, 100))
	outlook := func(cpu float64) control.Outlook {
		prediction := cluster.Prediction{Specs: map[string]cluster.Spec{"plain": {CPU: cpu, MemoryBytes: gibibyte, Runtime: 50, RuntimeBound: 55}}}
		return s.Outlook("ann", job("next", cpu, 1, 50), prediction)
	}
	require.True(t, outlook(1).AtOnce)
	large := outlook(2)
	require.False(t, large.AtOnce)
	require.WithinDuration(t, s.now.Add(100*time.Second), large.Start, time.Second)

	s.submit("ann", job("next", 2, 1, 50))
	require.WithinDuration(t, large.Start, s.task("next").EstimatedStart, time.Second)
}
