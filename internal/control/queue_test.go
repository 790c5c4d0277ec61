package control_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/sched"
)

func TestTasksThatComplementEachOtherShareAHost(t *testing.T) {
	s := newScene(t, control.Settings{})
	for i := range 4 {
		s.addHost(fmt.Sprint("h", i), 10, 10)
	}
	s.submit("ada", append(jobs("cpu", 4, 4, 1, 60), jobs("memory", 4, 1, 4, 60)...)...)

	used := map[string]bool{}
	for _, start := range s.starts {
		used[start.Host] = true
	}
	require.Len(t, s.starts, 8)
	require.Len(t, used, 2)
}

func TestATaskGetsTheSpecOfItsHostType(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.slowdown["old"] = 2
	s.addHost("new", 2, 8)
	s.addHost("old", 4, 8, func(host *cluster.Host) { host.Type = "old" })
	s.submit("ada", jobs("t", 2, 2, 1, 60)...)

	cpu := map[string]float64{}
	for _, start := range s.starts {
		cpu[start.Host] = start.Spec.CPU
	}
	require.Equal(t, map[string]float64{"new": 2, "old": 4}, cpu)
}

func TestAGenerousPredictionIsCutAndARequestIsNot(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("wide", 16, 8)
	s.addHost("deep", 4, 32)
	s.submit("ada", job("guess", 64, 100, 60))
	require.Equal(t, "deep", s.starts[0].Host)
	require.Equal(t, cluster.Spec{CPU: 4, MemoryBytes: 32 * gibibyte, DiskBytes: gibibyte, Runtime: 60, RuntimeBound: 66}, s.starts[0].Spec)

	for want, resources := range map[string]cluster.Resources{
		"it asks for 64 GiB memory, and the most that a host offers is 32 GiB": {cluster.Memory: 64 * gibibyte},
		"it asks for 1 gpu": {cluster.GPU: 1},
		"no one host has all of 16 cpu and 32 GiB memory": {cluster.CPU: 16, cluster.Memory: 32 * gibibyte},
	} {
		request := job(want, 1, 1, 60)
		request.Resources = resources
		require.ErrorContains(t, s.trySubmit("ada", job("with "+want, 1, 1, 60), request), want)
	}
	require.Len(t, s.starts, 1, "a refused submission queues nothing")
}

func TestTasksGoOnlyToHostsOfTheirKindAndLabels(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("plain", 8, 8, func(host *cluster.Host) { host.Kinds = []cluster.Kind{cluster.KindProcess} })
	s.addHost("kvm", 1, 8, func(host *cluster.Host) {
		host.Kinds, host.Labels = []cluster.Kind{cluster.KindKVM}, map[string]string{"rack": "a"}
	})
	guests := jobs("guest", 300, 1, 1, 60)
	for i := range guests {
		guests[i].Kind = cluster.KindKVM
	}
	s.submit("ada", append(guests, job("process", 1, 1, 60))...)
	require.Equal(t, "kvm", s.task("guest1").Host)
	require.Equal(t, "plain", s.task("process").Host, "a long queue of another kind does not hold it up")

	lab, labelled := job("lab", 1, 1, 60), job("labelled", 1, 1, 60)
	lab.Kind, labelled.Requires = cluster.KindRouter, map[string]string{"rack": "a"}
	require.ErrorContains(t, s.trySubmit("ada", lab), "no host has a driver for tasks of kind router")
	require.ErrorContains(t, s.trySubmit("ada", labelled), "has the labels rack=a")
}

func TestSmallTasksBackfillButDoNotStarveALargeOne(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 4, 16)
	s.submit("ada", job("running", 2, 1, 100))
	s.submit("ada", job("large", 4, 1, 60), job("long", 1, 1, 500), job("short", 1, 1, 50))

	require.Equal(t, []string{"running", "short"}, s.startedNames())
	require.Equal(t, "waits for a host with 4 cpu free; room is being kept on h", s.task("large").Reason)
	require.Equal(t, s.now.Add(100*time.Second), s.task("large").EstimatedStart)
	require.Contains(t, s.task("long").Reason, "waits behind a task")

	s.pass(60 * time.Second)
	s.end("short", cluster.OutcomeSucceeded)
	s.submit("bob", job("too late", 1, 1, 50))
	s.requireState(cluster.TaskWaiting, "too late")
	s.end("running", cluster.OutcomeSucceeded)
	s.requireState(cluster.TaskRunning, "large")
}

func TestUsersShareTheClusterByTheirWeights(t *testing.T) {
	s := newScene(t, control.Settings{Users: map[string]control.Allowance{"bob": {Share: 2}}})
	s.submit("ada", jobs("ada", 40, 1, 1, 60)...)
	s.submit("bob", jobs("bob", 40, 1, 1, 60)...)
	require.Equal(t, "waits for a host: none has reported yet", s.task("bob1").Reason)
	s.addHost("h", 12, 64)

	started := map[string]int{}
	for _, start := range s.starts {
		started[start.User]++
	}
	require.Equal(t, map[string]int{"ada": 4, "bob": 8}, started)
}

func TestPriorityThenDeadlineThenSubmission(t *testing.T) {
	s := newScene(t, control.Settings{})
	requests := jobs("t", 4, 1, 1, 60)
	requests[2].Deadline, requests[3].Priority = 3600, 1
	s.submit("ada", requests...)
	s.addHost("h", 1, 8)
	for i := range 3 {
		s.end(s.starts[i].Request.Name, cluster.OutcomeSucceeded)
	}
	require.Equal(t, []string{"t4", "t3", "t1", "t2"}, s.startedNames())
}

func TestQuotasAndParallelHoldOnlyTheirOwnTasks(t *testing.T) {
	s := newScene(t, control.Settings{Users: map[string]control.Allowance{"*": {Quota: cluster.Resources{cluster.CPU: 3}, Waiting: 10}, "bob": {}}})
	s.addHost("h", 16, 64)
	s.submit("ada", jobs("ada", 5, 1, 1, 60)...)
	paced := jobs("bob", 5, 1, 1, 60)
	for i := range paced {
		paced[i].Parallel = 2
	}
	s.submit("bob", paced...)

	require.ElementsMatch(t, []string{"ada1", "ada2", "ada3", "bob1", "bob2"}, s.startedNames())
	require.Equal(t, "waits for room in ada's quota of 3 cpu", s.task("ada4").Reason)
	require.Contains(t, s.task("bob3").Reason, "at most 2 of its image run at once")
	require.ErrorContains(t, s.trySubmit("ada", jobs("more", 9, 1, 1, 60)...), "may have at most 10")

	s.end("ada1", cluster.OutcomeSucceeded)
	s.end("bob2", cluster.OutcomeFailed)
	s.requireState(cluster.TaskRunning, "ada4", "bob3")
	s.requireState(cluster.TaskWaiting, "ada5", "bob4")
}

func TestATaskIsSizedWhenItIsDispatched(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 4, 8)
	s.slowdown["plain"] = 4
	s.submit("ada", jobs("t", 5, 1, 1, 60)...)
	require.Len(t, s.starts, 1)

	s.slowdown["plain"] = 1
	s.end("t1", cluster.OutcomeSucceeded)
	s.requireState(cluster.TaskRunning, "t2", "t3", "t4", "t5")
}

func TestWithoutTheAgentOnlyTasksOfAGivenSizeRun(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 4, 8)
	s.agentAway = true
	given := job("given", 0, 0, 0)
	given.Resources = cluster.Resources{cluster.CPU: 1, cluster.Memory: gibibyte}
	s.submit("ada", job("predicted", 1, 1, 60), given)

	require.Equal(t, cluster.ModelRequest, s.task("given").Model)
	require.Contains(t, s.task("predicted").Reason, "waits for the agent")
	s.agentAway = false
	s.pass(5 * time.Second)
	s.requireState(cluster.TaskRunning, "given", "predicted")
}

func TestTheSimulatorStopsAPlacementThatTheBooksWouldAllow(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("h", 4, 8)
	s.submit("ada", job("unlimited", 1, 1, 60))
	s.host("h").VMUse = []cluster.Resources{{cluster.Memory: 7 * gibibyte}}
	s.pass(5 * time.Second)

	s.submit("ada", job("next", 1, 2, 60))
	s.requireState(cluster.TaskWaiting, "next")
	require.Contains(t, s.task("next").Reason, "memory")
}

func TestEverySchedulerDrainsTheQueue(t *testing.T) {
	for _, name := range sched.Names() {
		s := newScene(t, control.Settings{Scheduler: name})
		s.addHost("a", 1, 8)
		s.addHost("b", 1, 8)
		s.submit("ada", job("long", 1, 1, 900), job("longer", 1, 1, 990), job("short", 1, 1, 10), job("shorter", 1, 1, 5))
		if name == "sjf" {
			require.ElementsMatch(t, []string{"short", "shorter"}, s.startedNames())
		}
		for i := range 4 {
			s.end(s.starts[i].Request.Name, cluster.OutcomeSucceeded)
		}
		require.Zero(t, s.Census().Waiting+s.Census().Placed, name)
	}
	require.ErrorContains(t, (&control.Settings{Scheduler: "lifo"}).Validate(), "lifo")
}

func TestAServerDoesNotKeepTheReservationOnItsHost(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 2, 8)
	s.submit("ada", job("server", 2, 1, 3))
	s.addHost("b", 2, 8)
	s.submit("ada", job("small", 1, 1, 60))
	s.pass(30 * time.Second)
	s.submit("ada", append(jobs("small", 1, 1, 1, 60), job("large", 2, 1, 60))...)
	s.submit("ada", jobs("later", 50, 1, 1, 60)...)

	for i := 1; s.task("large").State == cluster.TaskWaiting; i++ {
		require.Less(t, i, 10, "it is starving")
		s.pass(30 * time.Second)
		s.end(s.starts[i].Request.Name, cluster.OutcomeSucceeded)
	}
}

func TestATaskWaitsForTheHostThatIsLargeEnough(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("small", 4, 16)
	s.addHost("large", 4, 256)
	s.silent["large"] = true
	s.pass(time.Minute)
	s.submit("ada", job("t", 1, 100, 60))
	s.requireState(cluster.TaskWaiting, "t")

	s.silent["large"] = false
	s.pass(5 * time.Second)
	require.InDelta(t, 100*gibibyte, s.task("t").Spec.MemoryBytes, 0)
}

func TestAHostWithASoleUserGetsNobodyElsesProcesses(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("ada's", 4, 8, func(host *cluster.Host) { host.SoleUser = "ada" })
	require.ErrorContains(t, s.trySubmit("bob", job("refused", 1, 1, 60)), "only the processes of ada")
	s.submit("ada", job("hers", 1, 1, 60))
	s.addHost("shared", 4, 8)
	s.submit("bob", job("his", 1, 1, 60))
	require.Equal(t, "shared", s.task("his").Host)
}
