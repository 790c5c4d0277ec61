package monitor

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

func (r *rig) move(monitor string, attempt cluster.Attempt, uuid, from, to string) cluster.Moved {
	r.t.Helper()
	ask(r, bus.Migrate, monitor, cluster.Migrate{Move: cluster.Move{VM: attempt.String(), From: from, To: to}, UUID: uuid})
	return r.moved.next(r.t, anything)
}

func TestAMovedVMIsAdoptedAndEndsOnce(t *testing.T) {
	for _, result := range []error{nil, driver.ErrUnknown} {
		r, here, there := newRig(t), newHypervisor(), newHypervisor()
		here.target, here.moveResult, there.target = there, result, here
		config := r.config()
		config.Grace = time.Nanosecond
		one, two := r.monitor("one", config, here), r.monitor("two", r.config(), there)
		order := guest("a", "one")
		attempt := r.run("one", order)

		require.Equal(t, driver.ResultOf(result), r.move("one", attempt, "u", "one", "two").Result)
		r.awaitVMs("one")
		r.awaitVMs("two", attempt.String())
		ask(r, bus.Start, "one", order)
		require.Equal(t, cluster.ResultDone, r.move("two", attempt, "u", "two", "one").Result)
		r.awaitVMs("one", attempt.String())
		r.move("one", attempt, "u", "one", "two")
		r.awaitVMs("two", attempt.String())

		there.succeed(attempt)
		r.flush(one)
		r.flush(two)
		exits := r.placerExits.take()
		require.Len(t, exits, 1)
		require.Equal(t, "two", exits[0].Host.Name)
		require.Equal(t, order.Request.Workload, exits[0].Workload)
		require.NoError(t, one.Close())
		require.Equal(t, 1, here.starts)
		require.Empty(t, here.removed, "the disks are the new host's")
	}
}

func TestAStopThatTrailsAMoveEndsNothing(t *testing.T) {
	r, here, there := newRig(t), newHypervisor(), newHypervisor()
	here.target = there
	one := r.monitor("one", r.config(), here)
	r.monitor("two", r.config(), there)
	attempt := r.run("one", guest("a", "one"))
	r.move("one", attempt, "u", "one", "two")
	require.NoError(t, one.await(t.Context(), func() bool { return len(one.attempts) == 0 }))
	ask(r, bus.Stop, "one", cluster.Stop{Attempt: attempt, Host: "one"})
	r.flush(one)
	require.Empty(t, r.placerExits.take(), "the guest runs on")

	r.awaitVMs("two", attempt.String())
	ask(r, bus.Stop, "two", cluster.Stop{Attempt: attempt, Host: "two"})
	require.Equal(t, "two", r.placerExits.next(t, anything).Host.Name)
}

func TestAMoveThatCannotBeMadeChangesNothing(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	h.moveResult = errors.New("the CPUs differ")
	r.monitor("one", r.config(), h)
	attempt := r.run("one", guest("a", "one"))
	r.reports.next(t, func(report cluster.Report) bool { return len(report.VMs) == 1 && report.VMs[0].UUID != "" })
	for uuid, why := range map[string]string{"u": "the CPUs differ", "other": "has passed to another guest"} {
		moved := r.move("one", attempt, uuid, "one", "two")
		require.Equal(t, cluster.ResultFailed, moved.Result)
		require.Contains(t, moved.Detail, why)
	}
	h.with(func() { clear(h.guests) })
	require.Equal(t, cluster.OutcomeLost, r.placerExits.next(t, anything).Outcome)
	require.Equal(t, cluster.ResultUnknown, r.move("one", attempt, "u", "one", "two").Result)
}

func TestOneDriverStandsForManyHosts(t *testing.T) {
	r, h := newRig(t), newHypervisor("pve1", "pve2")
	config := r.config()
	config.RemoteOnly = true
	m := r.monitor("gate", config, h)
	attempt := r.run("gate", guest("a", "pve2"))
	r.reports.next(t, func(report cluster.Report) bool { return len(report.VMs) == 1 && report.VMs[0].UUID != "" })
	for range 2 {
		require.Equal(t, cluster.ResultDone, r.move("gate", attempt, "u", "pve2", "pve1").Result)
	}
	r.awaitVMs("pve1", attempt.String())
	r.awaitVMs("pve2")
	h.succeed(attempt)
	require.Equal(t, cluster.HostRef{Name: "pve1", Type: cluster.HostType{Name: "type-pve1"}}, r.placerExits.next(t, anything).Host)

	require.NoError(t, m.Close())
	for _, report := range r.reports.take() {
		require.NotEqual(t, "gate", report.Host.Name)
	}
}

func TestAnOldViewOfARemoteHostIsNoHeartbeat(t *testing.T) {
	r, h := newRig(t), newHypervisor("pve1")
	r.monitor("gate", r.config(), h)
	r.report("pve1")
	h.with(func() { h.blind = errors.New("no route") })
	r.report("gate")
	before := r.report("gate")
	after := r.reports.next(t, anything)
	require.Equal(t, "gate", after.Host.Name)
	require.Equal(t, before.Counter+1, after.Counter)
	require.False(t, after.Partial)
}
