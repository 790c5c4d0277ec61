package sim

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/snugvm/snug/internal/cluster"
)

// maxVariety is how many sizes and usage series a group of VMs draws. A larger group repeats them.
const maxVariety = 4096

// Workload describes VMs and tasks by their distributions.
type Workload struct {
	VMs   []VMGroup
	Tasks []TaskGroup
}

// Range is drawn from uniformly.
type Range struct{ Low, High float64 }

func (r Range) draw(random *rand.Rand) float64 { return r.Low + (r.High-r.Low)*random.Float64() }

// VMGroup is VMs named Name-1, Name-2 and so on. It needs a scenario with a duration.
type VMGroup struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	// Each VM takes one of Sizes, and each of its amounts is multiplied by
	// a log-normal factor whose logarithm has the deviation Spread.
	Sizes  []cluster.Resources
	Spread float64 `json:"spread"`
	Usage  map[string]Pattern
	// Lifetime is the mean time after which a VM leaves and a new one arrives, in a round. 0 is never.
	Lifetime cluster.Seconds `json:"lifetime"`
}

// Pattern describes one dimension of usage.
type Pattern struct {
	// Mean is a VM's percent of its demand.
	Mean Range
	// Daily is the swing over a day, and Noise the deviation of a slow random drift, as shares of the mean.
	Daily, Noise float64
}

// TaskGroup is tasks named Name-1, Name-2 and so on.
type TaskGroup struct {
	Name            string `json:"name"`
	Count           int    `json:"count"`
	Length, Runtime Range
	Cores           float64 `json:"cores"`
	// Gap is the mean time between arrivals, which are a Poisson process. With 0 all arrive at the start.
	Gap cluster.Seconds `json:"gap"`
	// Deadline counts from a task's arrival.
	Deadline Range
	Line     int // as for a [Task]
}

// withWorkload returns the scenario with its workload drawn and added.
func (s *Scenario) withWorkload() *Scenario {
	full := *s
	full.Settings = s.WithDefaults()
	// The streams from 0 up are those of the hosts' failures.
	random := rand.New(rand.NewPCG(s.Seed, math.MaxUint64))
	for _, group := range s.Workload.VMs {
		full.addVMs(&group, random)
	}
	for _, group := range s.Workload.Tasks {
		full.Tasks = slices.Concat(full.Tasks, group.draw(random))
	}
	if groups := s.Workload.Tasks; len(groups) > 1 {
		// Groups that arrive together are mixed, so that the order in the file favours no scheduler.
		drawn := full.Tasks[len(s.Tasks):]
		random.Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	}
	return &full
}

func (g *TaskGroup) draw(random *rand.Rand) []Task {
	tasks := make([]Task, g.Count)
	var arrives cluster.Seconds
	for i := range tasks {
		tasks[i] = Task{Name: numbered(g.Name, i), Cores: g.Cores, Arrives: arrives, Line: g.Line,
			Length: g.Length.draw(random), Runtime: cluster.Seconds(g.Runtime.draw(random))}
		if g.Deadline.High > 0 {
			tasks[i].Deadline = arrives + cluster.Seconds(g.Deadline.draw(random))
		}
		arrives += g.Gap * cluster.Seconds(random.ExpFloat64())
	}
	return tasks
}

func numbered(name string, i int) string { return name + "-" + strconv.Itoa(i+1) }

// Expected returns about how many VMs the group will have had after so long.
func (g *VMGroup) Expected(duration cluster.Seconds) float64 {
	return float64(g.Count) * (1 + ratio(float64(duration), float64(g.Lifetime)))
}

// Samples returns about how many usage samples the group draws.
func (g *VMGroup) Samples(settings Settings) float64 {
	return float64(min(g.Count, maxVariety)*len(g.Usage)) * float64(settings.Duration/settings.WithDefaults().UsageInterval)
}

func (s *Scenario) addVMs(g *VMGroup, random *rand.Rand) {
	expected := int(1.01*g.Expected(s.Duration)) + 1
	sizes := make([]cluster.Resources, min(expected, maxVariety))
	for i := range sizes {
		sizes[i] = g.drawSize(random)
	}
	usages := make([]map[string][]float64, min(g.Count, maxVariety))
	for i := range usages {
		usages[i] = s.drawUsage(g, random)
	}
	known := len(s.Cluster.VMs)
	vms := append(make([]cluster.VM, 0, known+expected), s.Cluster.VMs...)
	lives := make([]Life, known, known+expected)
	copy(lives, s.Lives)
	for i := range g.Count {
		for life := (Life{Usage: usages[i%len(usages)], UsageFromStart: true}); ; life.Arrives = life.Leaves {
			if g.Lifetime > 0 {
				rounds := max(math.Round(float64(g.Lifetime/s.Interval)*random.ExpFloat64()), 1)
				life.Leaves = cluster.Seconds(math.Round(float64(life.Arrives/s.Interval))+rounds) * s.Interval
			}
			number := len(vms) - known
			vms, lives = append(vms, cluster.VM{Name: numbered(g.Name, number), Demand: sizes[number%len(sizes)]}), append(lives, life)
			if life.Leaves == 0 || life.Leaves >= s.Duration {
				break
			}
		}
	}
	s.Cluster.VMs, s.Lives = vms, lives
}

func (g *VMGroup) drawSize(random *rand.Rand) cluster.Resources {
	size := g.Sizes[random.IntN(len(g.Sizes))].With(nil)
	for _, dimension := range size.Dimensions() {
		// Cutting the tails off keeps a freak from being larger than any host.
		size[dimension] *= math.Exp(g.Spread * min(max(random.NormFloat64(), -3), 3))
	}
	return size
}

func (s *Scenario) drawUsage(g *VMGroup, random *rand.Rand) map[string][]float64 {
	const day, memory = 24 * secondsPerHour, secondsPerHour / 2
	interval := float64(s.UsageInterval)
	kept := math.Exp(-interval / memory)
	// Most VMs are busiest in the early afternoon.
	peak := (14 + 2*random.NormFloat64()) * secondsPerHour
	usage := make(map[string][]float64, len(g.Usage))
	for _, dimension := range slices.Sorted(maps.Keys(g.Usage)) {
		pattern := g.Usage[dimension]
		series := make([]float64, int(math.Ceil(float64(s.Duration)/interval))+1)
		mean, drift := pattern.Mean.draw(random), random.NormFloat64()
		for k := range series {
			daily := math.Cos(2 * math.Pi * (float64(k)*interval - peak) / day)
			series[k] = min(max(mean*(1+pattern.Daily*daily+pattern.Noise*drift), 0), 100)
			drift = kept*drift + math.Sqrt(1-kept*kept)*random.NormFloat64()
		}
		usage[dimension] = series
	}
	return usage
}
