package monitor

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

func (r *rig) run(monitor string, order cluster.Start) cluster.Attempt {
	r.t.Helper()
	ask(r, bus.Start, monitor, order)
	r.started.next(r.t, func(started cluster.Started) bool { return started.Attempt == order.Attempt })
	return order.Attempt
}

func TestAnAttemptStartsOnceAcrossRestarts(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	config, order := r.config(), guest("a", "one")
	m := r.monitor("one", config, h)
	r.run("one", order)
	require.NoError(t, m.Close())

	m = r.monitor("one", config, h)
	r.run("one", order)
	h.succeed(order.Attempt)
	r.flush(m)
	exit := r.placerExits.next(t, anything)
	require.Equal(t, []cluster.Exit{exit}, r.agentExits.take())
	require.Equal(t, cluster.OutcomeSucceeded, exit.Outcome)
	require.Equal(t, order.Request.Workload, exit.Workload)
	require.Equal(t, "small", exit.Host.Type.Name)
	require.Positive(t, exit.Host.Type.Speed)
	require.Equal(t, 2*time.Second, exit.FinishedAt.Sub(exit.StartedAt))
	require.NoError(t, m.Close())

	r.monitor("one", config, h)
	ask(r, bus.Start, "one", order)
	require.Equal(t, exit, r.placerExits.next(t, anything))
	require.Equal(t, 1, h.startCount())
	require.Empty(t, r.report("one").VMs)
}

func TestAStopForAnUnseenAttemptLeavesATombstone(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	config, order := r.config(), guest("a", "one")
	m := r.monitor("one", config, h)
	ask(r, bus.Stop, "one", cluster.Stop{Attempt: order.Attempt, Host: "one", Outcome: cluster.OutcomeExpired})
	r.flush(m)
	require.Equal(t, cluster.OutcomeExpired, r.placerExits.next(t, anything).Outcome)
	require.NoError(t, m.Close())

	r.monitor("one", config, h)
	ask(r, bus.Start, "one", order)
	require.Equal(t, cluster.OutcomeExpired, r.placerExits.next(t, anything).Outcome)
	require.Zero(t, h.startCount())
	require.Empty(t, r.agentExits.take())
}

func TestAFailedStartYieldsAnExitThatSaysWhy(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	h.onStart = func(context.Context) error { return fmt.Errorf("qemu: %w", exec.ErrNotFound) }
	r.monitor("one", r.config(), h)
	ask(r, bus.Start, "one", guest("a", "one"))
	exit := r.placerExits.next(t, anything)
	require.Equal(t, cluster.OutcomeFailed, exit.Outcome)
	require.Equal(t, driver.StatusNoProgram, exit.Status)
	require.Contains(t, exit.Detail, "qemu")

	container := guest("b", "one")
	container.Request.Kind = cluster.KindLXC
	ask(r, bus.Start, "one", container)
	require.Equal(t, "host one has no driver for kind lxc", r.placerExits.next(t, anything).Detail)

	_, err := bus.Start.AskMonitor(t.Context(), r.conn, "one", guest("../c", "one"))
	require.True(t, isRefusal(err))
}

func TestAnUnknownStartIsSettledByLooking(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	h.onStart = func(context.Context) error { return driver.ErrUnknown }
	m := r.monitor("one", r.config(), h)
	ask(r, bus.Start, "one", guest("a", "one"))
	r.reports.next(t, func(report cluster.Report) bool { return len(report.VMs) == 1 && report.VMs[0].UUID != "" })
	m.stopAll()
	r.flush(m)
	require.Equal(t, cluster.OutcomeCancelled, r.placerExits.next(t, anything).Outcome)
}

func slowStart(began chan<- struct{}) func(context.Context) error {
	return func(ctx context.Context) error {
		began <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestASlowStartIsListedAndCanBeStopped(t *testing.T) {
	r, h, began := newRig(t), newHypervisor(), make(chan struct{}, 1)
	h.onStart = slowStart(began)
	r.monitor("one", r.config(), h)
	order := guest("a", "one")
	ask(r, bus.Start, "one", order)
	<-began
	require.Equal(t, order.Spec.Demand(), r.report("one").VMs[0].Demand)
	ask(r, bus.Stop, "one", cluster.Stop{Attempt: order.Attempt, Host: "one", Outcome: cluster.OutcomeCancelled})
	require.Equal(t, cluster.OutcomeCancelled, r.placerExits.next(t, anything).Outcome)
}

func TestAStartCutShortByARestartIsLostAndNotRepeated(t *testing.T) {
	r, h, began := newRig(t), newHypervisor(), make(chan struct{}, 1)
	h.onStart = slowStart(began)
	config := r.config()
	m := r.monitor("one", config, h)
	ask(r, bus.Start, "one", guest("a", "one"))
	<-began
	require.NoError(t, m.Close())

	r.monitor("one", config, h)
	ask(r, bus.Start, "one", guest("a", "one"))
	require.Equal(t, cluster.OutcomeLost, r.placerExits.next(t, anything).Outcome)
	require.Equal(t, 1, h.startCount())
}

func TestAnExitWaitsForEachDaemonApart(t *testing.T) {
	r, h, away := newRig(t), newHypervisor(), errors.New("away")
	config := r.config()
	m := r.monitor("one", config, h)
	first, second := r.run("one", guest("a", "one")), r.run("one", guest("b", "one"))

	r.agentExits.fail(away)
	h.succeed(first)
	require.Equal(t, first, r.placerExits.next(t, anything).Attempt)
	r.awaitVMs("one", second.String())

	r.placerExits.fail(away)
	r.agentExits.fail(nil)
	require.Equal(t, first, r.agentExits.next(t, anything).Attempt)
	h.succeed(second)
	require.Equal(t, second, r.agentExits.next(t, anything).Attempt)
	require.Contains(t, vmNames(r.report("one")), second.String(), "it is listed until the placer has its exit")
	require.NoError(t, m.Close())

	h.with(func() { clear(h.guests) })
	r.placerExits.fail(nil)
	r.agentExits.fail(bus.Refuse(away))
	r.flush(r.monitor("one", config, h))
	exit := r.placerExits.next(t, func(exit cluster.Exit) bool { return exit.Attempt == second })
	require.Equal(t, cluster.OutcomeSucceeded, exit.Outcome)
}

func TestOnlyACompleteViewLosesAVM(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	r.monitor("one", r.config(), h)
	attempt := r.run("one", guest("a", "one"))
	for _, blind := range []error{errors.New("no socket"), nil} {
		h.with(func() { h.partial, h.blind = blind == nil, blind; clear(h.guests) })
		r.report("one")
		report := r.report("one")
		require.True(t, report.Partial)
		require.Equal(t, []string{attempt.String()}, vmNames(report))
		require.Empty(t, r.placerExits.take())
	}
	h.with(func() { h.partial = false })
	require.Equal(t, cluster.OutcomeLost, r.placerExits.next(t, anything).Outcome)
}

func TestASqueezeIsToldWithTheLimitReached(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	r.monitor("one", r.config(), h)
	attempt := r.run("one", guest("a", "one"))
	require.NoError(t, h.change(attempt, func(s *driver.Sighting) { s.Squeezed = true }))
	require.Equal(t, cluster.Squeezed{Attempt: attempt, Host: "one", MemoryBytes: 1 << 30}, r.squeezed.next(t, anything))

	larger := cluster.Spec{CPU: 1, MemoryBytes: 2 << 30}
	ask(r, bus.Resize, "one", cluster.Resize{Attempt: attempt, Host: "one", Spec: larger})
	r.squeezed.next(t, func(squeezed cluster.Squeezed) bool { return squeezed.MemoryBytes == 2<<30 })
	require.Equal(t, larger.Demand(), r.report("one").VMs[0].Demand)
	h.succeed(attempt)
	require.Equal(t, larger, r.placerExits.next(t, anything).Spec)
}

func TestWhatAnAttemptLeftGoesAfterTheGracePeriod(t *testing.T) {
	r, h := newRig(t), newHypervisor()
	config, order := r.config(), guest("a", "one")
	m := r.monitor("one", config, h)
	h.succeed(r.run("one", order))
	r.flush(m)
	require.NoError(t, m.Close())
	require.Empty(t, h.removed)

	config.Grace = time.Nanosecond
	m = r.monitor("one", config, h)
	require.Eventually(t, func() (removed bool) {
		keys, _, _ := m.ledger.peek(forgettingQueue, "", "\xff", 1)
		h.with(func() { removed = slices.Equal(h.removed, []cluster.Attempt{order.Attempt}) })
		return removed && len(keys) == 1
	}, patience, time.Millisecond)
	closed, err := m.ledger.closedRecord(order.Attempt)
	require.NoError(t, err)
	require.NotNil(t, closed, "the tombstone outlives the disks")

	require.NoError(t, m.ledger.sweep(forgettingQueue, time.Now(), anything))
	closed, err = m.ledger.closedRecord(order.Attempt)
	require.NoError(t, err)
	require.Nil(t, closed)
}
