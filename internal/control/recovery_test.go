package control_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// loseHost starts the request on host a, then silences a until it counts as lost, with b standing by.
func loseHost(t *testing.T, request cluster.Request) (*scene, cluster.Attempt) {
	t.Helper()
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 8)
	s.submit("ada", request)
	s.addHost("b", 4, 8)
	s.pass(5 * time.Second)
	s.silent["a"] = true
	s.pass(40 * time.Second)
	return s, s.starts[0].Attempt
}

func TestARepeatableProcessRestartsAndItsStaleCopyIsStopped(t *testing.T) {
	s, first := loseHost(t, job("t", 1, 1, 60))
	require.Equal(t, "b", s.task("t").Host)

	s.silent["a"] = false
	s.pass(5 * time.Second)
	require.Equal(t, []cluster.Order{cluster.Stop{Attempt: first, Host: "a", Outcome: cluster.OutcomeLost}}, s.takeOrders())
	s.submit("ada", job("large", 4, 1, 60))
	s.requireState(cluster.TaskWaiting, "large")

	s.exit("a", first, cluster.OutcomeSucceeded)
	s.requireState(cluster.TaskRunning, "t", "large")
}

func TestATaskThatIsNotRepeatableWaitsForItsHost(t *testing.T) {
	request := job("t", 1, 1, 60)
	request.Repeatable = new(false)
	s, _ := loseHost(t, request)
	require.Contains(t, s.task("t").Reason, "may still run there")
	require.ErrorContains(t, s.Forget(s.now, "a", "op"), "fenced first")

	require.NoError(t, s.ConfirmFenced(s.now, "a", "op"))
	s.step()
	s.requireState(cluster.TaskFailed, "t")
	require.Len(t, s.starts, 1)
	require.NoError(t, s.Forget(s.now, "a", "op"))
	require.Equal(t, []string{"b"}, s.HostNames())
}

func TestAGuestRestartsOnlyAfterAConfirmedFence(t *testing.T) {
	request := job("vm", 1, 1, 60)
	request.Kind = cluster.KindKVM
	s, first := loseHost(t, request)
	require.Empty(t, s.takeOrders(), "power is not cut unless the operator allowed it")
	require.ErrorContains(t, s.ConfirmFenced(s.now, "b", "op"), "not lost")

	require.NoError(t, s.AllowFence(s.now, "a", true, "op"))
	s.pass(5 * time.Second)
	require.Equal(t, cluster.PowerFence, s.takeOrders()[0].(cluster.Power).Action)
	s.step(cluster.Powered{Host: "a", Action: cluster.PowerFence, Result: cluster.ResultUnknown})
	require.Len(t, s.starts, 1)

	s.step(cluster.Powered{Host: "a", Action: cluster.PowerFence, Result: cluster.ResultDone})
	require.Equal(t, "b", s.starts[1].Host)
	require.Equal(t, first, s.starts[1].Resume)
}

func TestLosingNATSStopsNoTask(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 8)
	s.submit("ada", job("t", 1, 1, 60))
	for range 600 {
		s.now = s.now.Add(time.Second)
		s.step(control.Deaf{})
	}
	require.Len(t, s.task("t").History, 3)

	// Should the placer not notice, it still takes the task back rather than start it again.
	s.silent["a"] = true
	s.pass(time.Minute)
	s.requireState(cluster.TaskWaiting, "t")
	s.silent["a"] = false
	s.pass(5 * time.Second)
	s.requireState(cluster.TaskRunning, "t")
	require.Len(t, s.starts, 1)
	require.Empty(t, s.takeOrders())
}

func TestAttemptsOfALostStoreAreLeftRunning(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 8)
	s.submit("ada", job("t", 4, 1, 60))

	s.Control = control.New(control.Settings{})
	s.pass(time.Minute)
	s.submit("ada", job("next", 1, 1, 60))
	require.Empty(t, s.takeOrders())
	s.requireState(cluster.TaskWaiting, "next")
}

func TestAMonitorCannotReportAnothersHostOrProcess(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 8)
	s.submit("ada", job("t", 1, 1, 60))
	s.addHost("b", 4, 8)

	s.step(cluster.Report{Monitor: "b", Counter: 9, Host: cluster.Host{Name: "a"}})
	s.host("b").VMs = s.host("a").VMs
	s.pass(5 * time.Second)
	s.exit("b", s.starts[0].Attempt, cluster.OutcomeFailed)
	s.step(cluster.Squeezed{Attempt: s.starts[0].Attempt, Host: "b", MemoryBytes: gibibyte})
	require.Empty(t, s.takeOrders())
	s.requireState(cluster.TaskRunning, "t")
	require.Equal(t, "a", s.task("t").Host)
}

func TestAForgottenHostThatReturnsHasItsStaleCopyStopped(t *testing.T) {
	s, first := loseHost(t, job("t", 1, 1, 60))
	require.NoError(t, s.Forget(s.now, "a", "op"))
	s.silent["a"] = false
	s.pass(5 * time.Second)
	require.Equal(t, []cluster.Order{cluster.Stop{Attempt: first, Host: "a", Outcome: cluster.OutcomeLost}}, s.takeOrders())
}

func TestAReasonHoldsNoControlCharacters(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 8)
	s.submit("ada", job("t", 1, 1, 60))
	s.step(cluster.Exit{Attempt: s.starts[0].Attempt, Host: cluster.HostRef{Name: "a"}, Outcome: cluster.OutcomeFailed, Detail: "no\x1b[2J\ndirectory"})
	require.Equal(t, "no [2J directory", s.task("t").Reason)
}

func TestAHostThatOthersDependOnIsNotFenced(t *testing.T) {
	for _, change := range []func(*cluster.Report){
		func(report *cluster.Report) { report.Host.AlwaysOn = true },
		func(report *cluster.Report) { report.VMs = append(report.VMs, cluster.VM{Name: "payroll"}) },
	} {
		request := job("vm", 1, 1, 60)
		request.Kind = cluster.KindKVM
		s := newScene(t, control.Settings{})
		s.addHost("a", 4, 8)
		s.submit("ada", request)
		s.addHost("b", 4, 8)
		change(s.host("a"))
		require.NoError(t, s.AllowFence(s.now, "a", true, "op"))
		s.pass(5 * time.Second)
		s.silent["a"] = true
		s.pass(time.Minute)
		require.Empty(t, s.takeOrders())
	}
}

func TestAVMWhoseHostRestartedBootsAgainWhereItsDiskIs(t *testing.T) {
	request := job("vm", 1, 1, 60)
	request.Kind = cluster.KindKVM
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 8)
	s.submit("ada", request)
	s.addHost("b", 4, 8)
	require.NoError(t, s.Drain(s.now, "a", true, "op"))
	first := s.starts[0].Attempt
	s.host("a").VMs = nil
	s.step(cluster.Exit{Attempt: first, Host: cluster.HostRef{Name: "a"}, Outcome: cluster.OutcomeLost, SeenOff: true})
	s.requireState(cluster.TaskWaiting, "vm")

	require.NoError(t, s.Drain(s.now, "a", false, "op"))
	s.step()
	require.Equal(t, []any{"a", first}, []any{s.starts[1].Host, s.starts[1].Resume})

	s.end("vm", cluster.OutcomeLost)
	s.requireState(cluster.TaskFailed, "vm")
}
