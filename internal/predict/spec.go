package predict

import (
	"math"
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
	margins     = [quantities]margin{runtime: {0.95, 1.1}, cores: {0.9, 1}, disk: {0.99, 1.2}, network: {0.9, 1}}
	safeMargins = [quantities]margin{runtime: {0.99, 1.25}, cores: {0.95, 1}, disk: {1, 2}, network: {0.95, 1.25}}
)

// distrust multiplies the sizes from models that know little of the image.
var distrust = map[cluster.Model]float64{cluster.ModelImage: 1, cluster.ModelHistory: 2, cluster.ModelCategory: 4, cluster.ModelStarter: 4}

// The floors of a spec: for a quantity that has been measured in the image's own runs, and for any other.
var (
	ownFloors     = [quantities]float64{cores: 0.05, disk: 16 << 20, network: 1e4}
	generalFloors = [quantities]float64{cores: 1, disk: 1 << 30, network: 1e6}
)

// source is an estimator, and the kind of model that it belongs to. It has no estimator if nothing is known.
type source struct {
	*estimator
	model cluster.Model
}

// general reports whether the source knows nothing of the image itself.
func (s source) general() bool {
	return s.estimator == nil || s.model != cluster.ModelImage && s.model != cluster.ModelHistory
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
	all, _ := s.weigh(make(scenarios, 0, otherPrecedents), &f.task, [folds]float64{}, speeds)
	f.median = all.quantile(0.5)
	deviation, effective := all.spread(f.median)
	// A quantile of few scenarios is too sure, and so is one far from all of them.
	f.size = all.quantile(m.share) + math.Log(m.headroom) + deviation/effective
	if s.quantity != cores {
		f.size += 0.2*min(f.task.outside, 3) + math.Log(distrust[s.model])
	}
	if len(s.Nets) > 0 {
		// The nets' median stands unless the precedents clearly agree that it is off.
		f.median *= f.median * f.median / (f.median*f.median + 4*deviation*deviation + 1e-12)
	}
	return f
}

// on returns the median and the size on a host type; both are 0 if nothing is known.
func (f *forecast) on(hostType string, speeds calib.Speeds) (median, size float64) {
	if f.estimator == nil {
		return 0, 0
	}
	f.Encoding.setHostType(f.task.inputs, unique.Make(hostType))
	expected := f.consensus(f.task.inputs) + f.task.growth + f.onHostType(hostType, speeds)
	return math.Exp(expected + f.median), math.Exp(expected + max(f.size, f.median))
}

// answer fills in a prediction's sizes. It needs the read lock.
func (p *Predictor) answer(q *cluster.Question, sources [quantities]source, own []*record) cluster.Prediction {
	speeds, flavours := p.speeds, p.flavours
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
		if sources[quantity].general() {
			return max(size, generalFloors[quantity])
		}
		return max(size, ownFloors[quantity])
	}
	ladder := sources[memory].memorySizes(c, q.Repeatable, leastAfterKills(own, c))
	common := cluster.Spec{MemoryBytes: ladder[0], DiskBytes: math.Ceil(size(disk, "")), NetworkBytesPerSecond: math.Ceil(size(network, ""))}
	if f := &forecasts[disk]; !q.Repeatable && !f.general() {
		common.DiskBytes = max(common.DiskBytes, math.Ceil(math.Exp(f.inProportion(&f.task, maxGrowth))*chosen[disk].headroom))
	}
	prediction := cluster.Prediction{Specs: make(map[string]cluster.Spec, len(q.HostTypes))}
	given := ladder[0]
	for _, hostType := range q.HostTypes {
		spec := common
		spec.CPU = roundCPU(size(cores, hostType.Name), q.Repeatable)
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

// cpuHeadroom lets a task that was starved on a busy host show a little more of its need in each
// run. Without it, a low measurement would pack hosts tighter and so confirm itself.
const cpuHeadroom = 1.25

// roundCPU adds headroom and rounds to a twentieth of a core. For a task that can be
// rerun, the headroom stops at the next whole core, so that one busy thread comes to one.
func roundCPU(cores float64, repeatable bool) float64 {
	size := cores * cpuHeadroom
	if repeatable {
		size = min(size, max(cores, math.Ceil(cores-0.05)))
	}
	return math.Round(size*20) / 20
}
