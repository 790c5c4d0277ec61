package control_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func TestATaskKilledForMemoryIsRetriedLargerALimitedNumberOfTimes(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 4, 1000)
	once := job("once", 1, 1, 60)
	once.Repeatable = new(false)
	s.submit("ada", once)
	s.end("once", cluster.OutcomeOutOfMemory)
	require.Equal(t, "it ran out of memory at 1.0 GiB, and it is not repeatable", s.task("once").Reason)

	s.submit("ada", job("leak", 1, 1, 60))
	var sizes []float64
	for !s.task("leak").State.Final() {
		sizes = append(sizes, s.task("leak").Allocated.MemoryBytes/gibibyte)
		s.end("leak", cluster.OutcomeOutOfMemory)
	}
	require.Equal(t, []float64{1, 2, 4, 8, 16, 32}, sizes)
	require.InDelta(t, gibibyte, s.task("leak").Spec.MemoryBytes, 0, "the spec stays as first predicted")

	s.submit("ada", job("huge", 1, 600, 60))
	s.end("huge", cluster.OutcomeOutOfMemory)
	s.end("huge", cluster.OutcomeOutOfMemory)
	require.Equal(t, "it ran out of memory at 1000 GiB, the most that it can be given", s.task("huge").Reason)
}

func TestASqueezedTaskGrowsWhileItsHostHasRoom(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 4, 5)
	s.submit("ada", job("grower", 1, 2, 60), job("other", 1, 2, 60))
	attempt := new(s.task("grower")).Attempt()
	squeezeAt := func(gibibytes float64) cluster.Order {
		s.step(cluster.Squeezed{Attempt: attempt, Host: "h", MemoryBytes: gibibytes * gibibyte})
		return s.takeOrders()[0]
	}

	require.InDelta(t, 3*gibibyte, squeezeAt(2).(cluster.Resize).Spec.MemoryBytes, 0)
	require.InDelta(t, 3*gibibyte, squeezeAt(2).(cluster.Resize).Spec.MemoryBytes, 0, "a repeat grows nothing")
	s.submit("ada", job("late", 1, 1, 60))
	s.requireState(cluster.TaskWaiting, "late")

	require.Equal(t, cluster.Stop{Attempt: attempt, Host: "h", Outcome: cluster.OutcomeOutOfMemory}, squeezeAt(3))
	s.end("grower", cluster.OutcomeOutOfMemory)
	s.end("other", cluster.OutcomeSucceeded)
	require.InDelta(t, 5*gibibyte, s.task("grower").Allocated.MemoryBytes, 0)
}

func TestALeaseWarnsExtendsAndEnds(t *testing.T) {
	s := newScene(t, control.Settings{Leases: control.Leases{Longest: 2 * 3600}})
	s.addHost("h", 4, 8)
	request := job("vm", 1, 1, 60)
	request.Kind, request.Lease = cluster.KindLXC, 3*3600
	require.ErrorContains(t, s.trySubmit("ada", request), "past this cluster's limit of 2h")
	request.Lease = 3600
	s.submit("ada", request)

	s.pass(51 * time.Minute)
	require.Contains(t, s.task("vm").Reason, "about to end")
	require.ErrorContains(t, s.Extend(s.now, s.ids["vm"], 3601), "limit")
	require.NoError(t, s.Extend(s.now, s.ids["vm"], 1800))
	s.pass(38 * time.Minute)
	require.Empty(t, s.takeOrders())

	s.pass(time.Minute)
	require.Equal(t, cluster.OutcomeExpired, s.takeOrders()[0].(cluster.Stop).Outcome)
	s.end("vm", cluster.OutcomeExpired)
	s.requireState(cluster.TaskExpired, "vm")
}

func TestCancelIsRepeatedUntilTheTaskEnds(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 1, 8)
	s.submit("ada", jobs("t", 3, 1, 1, 60)...)
	require.NoError(t, s.Cancel(s.now, s.ids["t2"], "ada"))
	require.NoError(t, s.Cancel(s.now, s.ids["t1"], "ada"))
	s.step()
	s.pass(5 * time.Second)
	require.Len(t, s.takeOrders(), 2)

	s.end("t1", cluster.OutcomeOutOfMemory)
	s.requireState(cluster.TaskCancelled, "t1", "t2")
	s.requireState(cluster.TaskRunning, "t3")
	require.ErrorContains(t, s.Cancel(s.now, s.ids["t1"], "ada"), "already ended")
}

func TestAReportThatCrossesAnExitHoldsNoRoom(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 1, 8)
	s.submit("ada", job("first", 1, 1, 60))
	stale := *s.host("h")
	s.end("first", cluster.OutcomeSucceeded)
	s.step(stale)
	s.submit("ada", job("second", 1, 1, 60))
	s.requireState(cluster.TaskRunning, "second")
}
