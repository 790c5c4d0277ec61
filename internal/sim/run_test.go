package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

// dealer is a controller that deals VMs to the hosts in turn, whether they fit or not.
// If it is restless, it also moves VMs at random.
type dealer struct {
	restless *rand.Rand
	hosts    []string
	lost     map[string]bool
	homeless []string
	turn     int
	heard    []cluster.Event
}

func (d *dealer) Step(_ time.Time, events ...cluster.Event) (orders []cluster.Order) {
	d.heard = append(d.heard, events...)
	for _, event := range events {
		switch event := event.(type) {
		case cluster.Arrived:
			d.homeless = append(d.homeless, event.VM.Name)
		case cluster.Report:
			if !slices.Contains(d.hosts, event.Host.Name) {
				d.hosts = append(d.hosts, event.Host.Name)
			}
			d.lost[event.Host.Name] = event.Host.State == cluster.HostLost
			if d.restless != nil && len(event.VMUse) > 0 && d.restless.IntN(2) == 0 {
				orders = append(orders, cluster.Migrate{Move: cluster.Move{
					VM: event.VMs[0].Name, From: event.Host.Name, To: d.hosts[d.restless.IntN(len(d.hosts))]}})
			}
		}
	}
	up := slices.DeleteFunc(slices.Clone(d.hosts), func(name string) bool { return d.lost[name] })
	for ; len(up) > 0 && len(d.homeless) > 0; d.homeless, d.turn = d.homeless[1:], d.turn+1 {
		orders = append(orders, cluster.Place{VM: d.homeless[0], Host: up[d.turn%len(up)]})
	}
	return orders
}

func newDealer() *dealer { return &dealer{lost: map[string]bool{}} }

func play(t *testing.T, scenario *Scenario) *Result {
	t.Helper()
	result, err := Run(t.Context(), scenario, newDealer(), Options{})
	require.NoError(t, err)
	return result
}

// twoHosts has hosts a and b of 4 cores, which draw 100 W idle and 200 W full.
func twoHosts() *Scenario {
	s := &Scenario{}
	for _, name := range []string{"a", "b"} {
		s.Cluster.Hosts = append(s.Cluster.Hosts, cluster.Host{Name: name, Cost: 1,
			Capacity: cluster.Resources{cluster.CPU: 4, cluster.Memory: 1000, cluster.Disk: 10}, Power: cluster.PowerTable{100, 200}})
	}
	s.Interval, s.Migration.Bandwidth = 100, 10
	return s
}

// with adds a VM that takes 10 s to move.
func (s *Scenario) with(name, host string, cores float64, life Life) *Scenario {
	s.Cluster.VMs = append(s.Cluster.VMs, cluster.VM{Name: name, Host: host, Demand: cluster.Resources{cluster.CPU: cores, cluster.Memory: 100}})
	s.Lives = append(s.Lives, life)
	return s
}

func using(percents ...float64) Life { return Life{Usage: map[string][]float64{cluster.CPU: percents}} }

func requireJoules(t *testing.T, joules, kWh float64) {
	t.Helper()
	require.InDelta(t, joules, kWh*joulesPerKWh, 1e-6)
}

func requireTimes(t *testing.T, result *Result, times ...[2]float64) {
	t.Helper()
	for i, wanted := range times {
		require.InDelta(t, wanted[0], result.Tasks[i].Start.Or(-1), 1e-6, "start of task %d", i)
		require.InDelta(t, wanted[1], result.Tasks[i].Finish.Or(-1), 1e-6, "finish of task %d", i)
	}
}

func TestEnergyAndOverloadAreExactOverLinearUsage(t *testing.T) {
	s := twoHosts().with("x", "a", 8, using(0, 100))
	s.Cluster.Hosts[0].Power = cluster.PowerTable{100, 180, 200}
	result := play(t, s)
	requireJoules(t, 25*140+25*190+50*200, result.EnergyKWh)
	require.InDelta(t, 0.5, result.Overload, 1e-9)
	require.InDelta(t, 0.25, result.Unmet, 1e-9)
	require.InDelta(t, 1, result.HostsOn, 1e-9)
}

func TestAMoveLoadsBothHostsAndTurnsTheSourceOff(t *testing.T) {
	s := twoHosts().with("x", "a", 4, Life{})
	s.Duration, s.Script = 100, []Action{{At: 20, Move: "x", To: "b"}}
	result := play(t, s)
	requireJoules(t, 30*200, result.Hosts[0].EnergyKWh)
	requireJoules(t, 10*110+70*200, result.Hosts[1].EnergyKWh)
	require.InDelta(t, 0.01, result.PDM, 1e-9)
	require.Equal(t, cluster.Known(30), result.Moves[0].Done)
}

func TestMovesWaitTheirTurnAndForTheBoot(t *testing.T) {
	s := twoHosts().with("x", "a", 2, Life{}).with("y", "a", 2, Life{})
	s.Duration, s.Migration.PerHost, s.Power = 60, 1, Power{Boot: 40, BootWatts: 300}
	s.Script = []Action{{Move: "x", To: "b", At: 1}, {Move: "y", To: "b", At: 1}}
	result := play(t, s)
	require.Equal(t, []float64{41, 51}, []float64{result.Moves[0].At, result.Moves[1].At})
	requireJoules(t, 40*300+10*105+9*155, result.Hosts[1].EnergyKWh)
}

func TestStorageCoolingAndPrices(t *testing.T) {
	s := twoHosts().with("x", "a", 1, Life{}).with("y", "a", 3, using(0))
	s.Cluster.VMs[0].Demand[cluster.Disk] = 5
	s.Duration, s.Power = 3600, Power{Storage: 20, Cooling: 0.5}
	s.Prices = Prices{KWh: 10, Host: 2, Resources: cluster.Resources{cluster.CPU: 3}}
	result := play(t, s)
	requireJoules(t, 3600*1.5*(25+25+10), result.VMs[0].EnergyKWh)
	requireJoules(t, 3600*1.5*75, result.VMs[1].EnergyKWh)
	require.InDelta(t, 10*0.2025+2+4*3, result.Cost, 1e-9)
}

func TestSharing(t *testing.T) {
	s := twoHosts().with("time", "a", 2, Life{Speed: 10, Sharing: TimeShared}).with("space", "b", 2, Life{Speed: 10})
	s.Tasks = []Task{
		{VM: "time", Length: 100, Cores: 2}, {VM: "time", Length: 100, Cores: 2, Arrives: 5},
		{VM: "space", Length: 100}, {VM: "space", Length: 100, Cores: 2}, {VM: "space", Length: 50, Arrives: 1},
	}
	requireTimes(t, play(t, s), [2]float64{0, 15}, [2]float64{5, 20}, [2]float64{0, 10}, [2]float64{10, 20}, [2]float64{1, 6})
}

func TestContentionSlowsTasks(t *testing.T) {
	// The load goes from 4 to 8 cores, so the first 100 s give 100 ln 2 s of service, and later ones half each.
	s := twoHosts().with("worker", "a", 4, Life{Speed: 1}).with("noisy", "a", 4, using(0, 100))
	s.Tasks = []Task{{Length: 100, Cores: 4}}
	requireTimes(t, play(t, s), [2]float64{0, 100 + 2*(100-100*math.Ln2)})
	s.Tasks[0].Length = 100 * math.Log(1.5)
	requireTimes(t, play(t, s), [2]float64{0, 50})
}

func TestAMovedTaskKeepsItsProgress(t *testing.T) {
	s := twoHosts().with("worker", "a", 4, Life{Speed: 1}).with("noisy", "a", 4, Life{})
	s.Tasks, s.Script = []Task{{Length: 100, Cores: 4}}, []Action{{At: 30, Move: "worker", To: "b"}}
	requireTimes(t, play(t, s), [2]float64{0, 120})
}

func TestAMovesTargetFollowsTheTasks(t *testing.T) {
	s := twoHosts().with("x", "a", 4, Life{Speed: 1})
	s.Tasks = []Task{{Name: "t", Length: 5, Cores: 4}}
	s.Duration, s.Script = 10, []Action{{At: 1, Move: "x", To: "b"}}
	requireJoules(t, 4*110+5*100, play(t, s).Hosts[1].EnergyKWh)
}

func TestAVMThatFindsNoNewHostIsReported(t *testing.T) {
	s := twoHosts().with("x", "a", 1, Life{}).with("unborn", "", 1, Life{Arrives: 50})
	s.Cluster.Hosts = s.Cluster.Hosts[:1]
	s.Duration, s.Script = 1000, []Action{{At: 100, Fail: "a"}, {At: 10, Remove: "unborn"}}
	result := play(t, s)
	require.InDelta(t, 900, result.Downtime, 1e-9)
	require.Zero(t, result.Unplaced)
	require.Len(t, result.Warnings, 1)
}

func TestRoundsGoOnThroughAMinimumTimeOn(t *testing.T) {
	s := twoHosts().with("x", "a", 1, Life{})
	s.Duration, s.Power.MinOn = 100_000, 50_000
	controller := newDealer()
	_, err := Run(t.Context(), s, controller, Options{})
	require.NoError(t, err)
	require.Greater(t, len(controller.heard), 500)
}

func TestRecovery(t *testing.T) {
	failing := func() *Scenario {
		s := twoHosts().with("worker", "a", 1, Life{Speed: 1})
		s.Tasks, s.Script = []Task{{Length: 100}}, []Action{{At: 70, Fail: "a"}}
		s.Failures = Failures{Detection: cluster.Known(10), Restart: 20}
		return s
	}
	result := play(t, failing())
	requireTimes(t, result, [2]float64{0, 200})
	require.InDelta(t, 70, result.WorkLost, 1e-9)

	s := failing()
	s.Failures.Checkpoint = Checkpoint{Every: 30, Cost: 2}
	result = play(t, s)
	requireTimes(t, result, [2]float64{0, 142})
	require.InDelta(t, 6, result.WorkLost, 1e-9)

	result = play(t, failing().with("reserve", "b", 1, Life{Speed: 1, Spare: true}))
	requireTimes(t, result, [2]float64{0, 180})
	require.Equal(t, []Span{{"", "worker", 0, 70, false}, {"", "reserve", 80, 180, true}}, result.Spans)
}

func TestALateVMTakesOverWaitingTasks(t *testing.T) {
	s := twoHosts().with("early", "a", 1, Life{Speed: 1}).with("late", "b", 1, Life{Speed: 1, Arrives: 10})
	s.Tasks, s.Scheduling.Name = []Task{{Length: 100}, {Length: 100}, {Length: 5, VM: "early", Arrives: 1}}, "fcfs"
	requireTimes(t, play(t, s), [2]float64{0, 100}, [2]float64{10, 110}, [2]float64{100, 105})
}

func TestYoungAndDaly(t *testing.T) {
	s := Settings{Interval: 100, Failures: Failures{Probability: 1 - math.Exp(-0.01), Checkpoint: Checkpoint{Rule: Young, Cost: 50}}}
	require.InDelta(t, 1000, s.checkpointInterval(), 1e-6)
	s.Failures.Checkpoint.Rule = Daly
	require.InDelta(t, 966.94, s.checkpointInterval(), 0.01)
}

func TestTheControllerSeesOnlyThePresent(t *testing.T) {
	life := using(25, 50, 75)
	life.Leaves = 150
	controller := newDealer()
	_, err := Run(t.Context(), twoHosts().with("x", "a", 4, life), controller, Options{})
	require.NoError(t, err)
	var states []cluster.HostState
	for _, event := range controller.heard {
		states = append(states, event.(cluster.Report).Host.State)
	}
	require.Equal(t, []cluster.HostState{cluster.HostUp, cluster.HostOff, cluster.HostUp}, states)
	require.Equal(t, []cluster.Resources{{cluster.CPU: 2, cluster.Memory: 100}}, controller.heard[2].(cluster.Report).VMUse)
}

func TestTasksWithNowhereToRunEndTheSimulation(t *testing.T) {
	s := twoHosts().with("worker", "a", 1, Life{Speed: 1, Leaves: 10})
	s.Tasks = []Task{{Name: "free", Length: 100}, {Name: "bound", Length: 100, VM: "worker"}}
	result := play(t, s)
	require.Zero(t, result.Finished)
	require.Len(t, result.Warnings, 2)

	s.Tasks[0].Cores = 2
	_, err := Run(t.Context(), s, newDealer(), Options{})
	require.ErrorContains(t, err, "no VM can run task free")
}

func TestManyVMsAreScheduledLikeFew(t *testing.T) {
	s := twoHosts()
	s.Cluster.Hosts[0].Capacity = cluster.Resources{cluster.CPU: 1000}
	for i := range 2 * fewWorkers {
		s.with(numbered("w", i), "a", 1, Life{Speed: float64(1 + i%2)})
	}
	s.Workload.Tasks = []TaskGroup{{Name: "t", Count: 2000, Length: Range{10, 400}, Gap: 1}}
	s.Scheduling.Name = "mct"
	pooled := play(t, s)

	// Run times for each VM make the scheduler see them all.
	listed := s.withWorkload()
	listed.Workload = Workload{}
	for i := range listed.Tasks {
		task := &listed.Tasks[i]
		task.Runtimes = map[string]float64{}
		for j, vm := range s.Cluster.VMs {
			task.Runtimes[vm.Name] = task.Length / s.Lives[j].Speed
		}
	}
	require.InDelta(t, play(t, listed).FlowTime, pooled.FlowTime, 1e-6)
}
