package predict

import (
	"cmp"
	"math"
	"slices"
	"unique"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
)

// margin says where in a quantity's distribution a size lies. Where falling short
// costs k times as much as the same excess, the cheapest share is k / (1 + k).
type margin struct {
	share, headroom float64
}

// margins holds them for a task that can be rerun, and safeMargins for one that cannot.
// Too little CPU or network only slows a task, too little disk ends it, and
// a run that passes its bound delays those that were planned after it.
var (
	margins     = [quantities]margin{runtime: {0.95, 1.1}, cores: {0.75, 1}, disk: {0.99, 1.2}, network: {0.75, 1}}
	safeMargins = [quantities]margin{runtime: {0.99, 1.25}, cores: {0.95, 1.25}, disk: {1, 2}, network: {0.95, 1.25}}
)

// Floors of a spec, and what is given of a quantity that has never been measured.
var (
	least      = [quantities]float64{cores: 0.05, disk: 16 << 20, network: 1e4}
	unmeasured = [quantities]float64{cores: 1, disk: 1 << 30, network: 1e6}
)

// source is an estimator, and the kind of model that it belongs to. It has no estimator if nothing is known.
type source struct {
	*estimator
	model cluster.Model
}

// forecast is one quantity's distribution for one task, as logarithms relative to the nets' output.
type forecast struct {
	source
	task         task
	median, size float64
}

func (s source) forecast(c configuration, m margin, speeds calib.Speeds) forecast {
	if s.estimator == nil {
		return forecast{}
	}
	f := forecast{source: s, task: s.taskOf(c)}
	all := s.weigh(&f.task, s.precedents, speeds, make(scenarios, 0, len(s.precedents)))
	f.median = all.quantile(0.5)
	deviation, effective := all.spread(f.median)
	// A quantile of few scenarios is too sure, and so is one far from all of them.
	f.size = all.quantile(m.share) + math.Log(m.headroom) + (2*m.share-1)*(deviation/effective+0.2*min(f.task.outside, 3))
	if s.model == cluster.ModelImage {
		f.median *= T("local", 1)
	} else if s.quantity != cores {
		f.size += math.Ln2
	}
	return f
}

// on returns the median and the size on a host type; both are 0 if nothing is known.
func (f *forecast) on(hostType string, speeds calib.Speeds) (median, size float64) {
	if f.estimator == nil {
		return 0, 0
	}
	f.Encoding.setHostType(f.task.inputs, unique.Make(hostType))
	expected := f.mean(f.task.inputs) + f.task.growth + f.onHostType(hostType, speeds)
	return math.Exp(expected + f.median), math.Exp(expected + max(f.size, f.median))
}

func (s source) memorySizes(c configuration, repeatable bool) []float64 {
	if s.estimator == nil {
		return finishLadder([]float64{lastResortMemory, 4 * lastResortMemory, 16 * lastResortMemory}, 0)
	}
	t := s.taskOf(c)
	switch {
	case s.model == cluster.ModelImage && len(s.Nets) > 0:
		return finishLadder(s.memoryLadder(&t, s.outputs(&t), s.precedents, repeatable), killedAt(&t, s.precedents))
	case s.model == cluster.ModelImage || s.model == cluster.ModelHistory:
		return finishLadder(s.memoryGuess(&t, cluster.ModelHistory, repeatable), killedAt(&t, s.precedents))
	}
	rungs := s.memoryGuess(&t, s.model, repeatable)
	raise := max(lastResortMemory/rungs[0], 1)
	for i := range rungs {
		rungs[i] *= raise
	}
	return finishLadder(rungs, 0)
}

// answer fills in a prediction's sizes.
func answer(q *cluster.Question, sources [quantities]source, speeds calib.Speeds, flavours []Flavour) cluster.Prediction {
	c, chosen := configurationOf(q.Params), &margins
	if !q.Repeatable {
		chosen = &safeMargins
	}
	var forecasts [quantities]forecast
	for quantity := runtime; quantity < quantities; quantity++ {
		forecasts[quantity] = sources[quantity].forecast(c, chosen[quantity], speeds)
	}
	size := func(quantity quantity, hostType string) float64 {
		_, size := forecasts[quantity].on(hostType, speeds)
		return max(cmp.Or(size, unmeasured[quantity]), least[quantity])
	}
	ladder := sources[memory].memorySizes(c, q.Repeatable)
	common := cluster.Spec{MemoryBytes: ladder[0], DiskBytes: math.Ceil(size(disk, "")), NetworkBytesPerSecond: math.Ceil(size(network, ""))}
	prediction := cluster.Prediction{Specs: make(map[string]cluster.Spec, len(q.HostTypes))}
	given := ladder[0]
	for _, hostType := range q.HostTypes {
		spec := common
		spec.CPU = roundCPU(size(cores, hostType.Name))
		median, bound := forecasts[runtime].on(hostType.Name, speeds)
		spec.Runtime, spec.RuntimeBound = cluster.Seconds(median), cluster.Seconds(bound)
		spec.CPU, spec.MemoryBytes = roundUp(flavours, spec.CPU, spec.MemoryBytes)
		prediction.Specs[hostType.Name], given = spec, max(given, spec.MemoryBytes)
	}
	for _, retry := range ladder[1:] {
		if _, retry = roundUp(flavours, 0, retry); retry > given {
			prediction.RetryMemoryBytes, given = append(prediction.RetryMemoryBytes, retry), retry
		}
	}
	return prediction
}

// roundCPU rounds to a twentieth of a core, to the nearest, so that one busy thread comes to one core.
func roundCPU(cores float64) float64 { return math.Round(cores*20) / 20 }

// Flavour is a size of VM that the operator offers.
type Flavour struct {
	Name        string  `json:"name"`
	CPU         float64 `json:"cpu"`
	MemoryBytes float64 `json:"memory_bytes"`
}

func sortFlavours(flavours []Flavour) []Flavour {
	return slices.SortedStableFunc(slices.Values(flavours), func(a, b Flavour) int {
		return cmp.Or(cmp.Compare(a.MemoryBytes, b.MemoryBytes), cmp.Compare(a.CPU, b.CPU))
	})
}

// roundUp returns the smallest of the sorted flavours that holds a size. If none has
// the cores, memory decides, as it cannot be done without. If none has the memory, the size stays.
func roundUp(flavours []Flavour, cores, bytes float64) (float64, float64) {
	var best *Flavour
	for i := range flavours {
		if f := &flavours[i]; f.MemoryBytes >= bytes && (best == nil || best.CPU < cores && f.CPU > best.CPU) {
			best = f
		}
	}
	if best == nil {
		return cores, bytes
	}
	return best.CPU, best.MemoryBytes
}
