package control

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// A task near the front is sized again whenever its image has a new run. One
	// further back that has its image's own model is, at most once in resizeAfter.
	nearFront   = 16
	resizeAfter = 5 * time.Second
	// agentRetry is the pause after the agent failed to answer, and agentPatience how long an answer may take.
	agentRetry    = time.Second
	agentPatience = 2 * time.Minute
)

// Size asks the agent about some tasks, and is answered with [Sized].
type Size struct {
	Tasks     []string
	Questions []cluster.Question
}

// Sized answers a [Size]: each task has a prediction, or the reason why the agent refuses it.
type Sized struct {
	Tasks       []string
	Predictions []cluster.Prediction
	Refusals    []string
	// Away means that the agent did not answer, and there are neither.
	Away bool
}

// IsOrder marks a [cluster.Order].
func (Size) IsOrder() {}

// IsEvent marks a [cluster.Event].
func (Sized) IsEvent() {}

// sizing is what a waiting task would be given, and how old that knowledge is.
type sizing struct {
	prediction cluster.Prediction
	specs      []typedSpec
	least      cluster.Resources

	at    time.Time
	runs  int // of its image, when it was asked about
	types int // in its reach, likewise
}

type typedSpec struct {
	cluster.Spec
	hostType string
	demand   []float64
}

func (s *sizing) ready() bool { return len(s.specs) > 0 }

// askSizes orders predictions for the tasks in line that have none or could have a better one.
func (c *Control) askSizes(line []*task) (asked bool) {
	if c.now.Sub(c.queue.agentAway) < agentRetry {
		return false
	}
	var order Size
	for i, t := range line {
		s, types := &t.sizing, t.lane.reach.types
		matters := i < nearFront || s.prediction.Model != cluster.ModelImage || c.now.Sub(s.at) > resizeAfter
		if s.ready() && s.types == len(types) && s.prediction.Model != cluster.ModelRequest && (s.runs == t.lane.image.runs || !matters) {
			continue
		}
		s.at, s.runs, s.types = c.now, t.lane.image.runs, len(types)
		order.Tasks = append(order.Tasks, t.ID)
		order.Questions = append(order.Questions, cluster.Question{Workload: t.Workload, Repeatable: t.MayRepeat(), HostTypes: types})
	}
	if len(order.Tasks) == 0 {
		return false
	}
	c.queue.asked = c.now
	c.order(order)
	return true
}

// sized takes in predictions and starts what it can at once, before further runs can make them stale.
func (c *Control) sized(answer Sized) {
	c.queue.asked = time.Time{}
	if answer.Away {
		c.queue.agentAway = c.now
	}
	for i, id := range answer.Tasks {
		switch t := c.queue.tasks[id]; {
		case t == nil || t.State != cluster.TaskWaiting:
		case answer.Away:
			c.sizeByRequest(t)
		case answer.Refusals[i] != "":
			c.queue.remove(t)
			c.finish(t, cluster.TaskFailed, "it cannot be sized: "+answer.Refusals[i])
		default:
			c.size(t, answer.Predictions[i])
		}
	}
	if !c.queue.held {
		c.round(c.lineUp())
	}
}

// sizeByRequest lets a task that names its CPU and memory run without the agent.
func (c *Control) sizeByRequest(t *task) {
	if t.sizing.ready() || t.Resources[cluster.CPU] == 0 || t.Resources[cluster.Memory] == 0 {
		return
	}
	prediction := cluster.Prediction{Model: cluster.ModelRequest, Specs: map[string]cluster.Spec{}}
	for _, hostType := range t.lane.reach.types {
		prediction.Specs[hostType.Name] = cluster.Spec{}
	}
	c.size(t, prediction)
}

// size turns a prediction into the task's specs. What the user asked for stands;
// the rest is cut to the user's quota, and memory also to the largest host.
func (c *Control) size(t *task, prediction cluster.Prediction) {
	s := &t.sizing
	s.prediction, s.specs, s.least = prediction, nil, cluster.Resources{}
	for _, hostType := range t.lane.reach.types {
		spec, ok := prediction.Specs[hostType.Name]
		if !ok {
			continue
		}
		if t.Lab != nil && (prediction.Model == cluster.ModelStarter || prediction.Model == cluster.ModelCategory) {
			// Its routers say more of a lab than other programs' runs do.
			routers := float64(len(t.Lab.Routers))
			spec = cluster.Spec{CPU: routers / 10, MemoryBytes: routers * (64 << 20)}
		}
		demand := spec.Demand()
		for dimension, amount := range demand {
			demand[dimension] = min(amount, t.lane.user.quota(dimension))
		}
		if _, requested := t.Resources[cluster.Memory]; !requested {
			demand[cluster.Memory] = c.memoryWithin(t, spec.MemoryBytes)
		}
		demand = demand.With(t.Resources)
		demand[cluster.Memory] = max(demand[cluster.Memory], t.leastMemory())
		if t.Kills > 0 {
			larger := nextMemory(t.KilledAt, slices.Concat([]float64{spec.MemoryBytes}, prediction.RetryMemoryBytes)...)
			demand[cluster.Memory] = max(c.memoryWithin(t, larger), t.KilledAt)
		}
		demand[cluster.Memory] = math.Floor(demand[cluster.Memory])
		c.track(demand.Dimensions()...)
		s.specs = append(s.specs, typedSpec{Spec: t.withinLease(spec.With(demand)), hostType: hostType.Name})
		for dimension, amount := range demand {
			if least, seen := s.least[dimension]; !seen || amount < least {
				s.least[dimension] = amount
			}
		}
	}
}

// leastMemory is what a guest needs just to boot, which a predicted size may not include.
func (t *task) leastMemory() float64 {
	floor := t.lane.reach.floor
	if _, requested := t.Resources[cluster.Memory]; requested {
		return floor.LeastMemoryBytes
	}
	if t.Kind == cluster.KindRouter {
		return float64(len(t.Lab.Routers)) * (40 << 20)
	}
	return max(cmp.Or(floor.LeastMemoryBytes, t.Kind.LeastMemoryBytes()), floor.DefaultMemoryBytes)
}

func (t *task) withinLease(spec cluster.Spec) cluster.Spec {
	// A guest stays for its whole lease, and a process for no longer.
	stays := t.KindOrDefault() != cluster.KindProcess
	if t.Lease > 0 && (stays || spec.RuntimeBound == 0 || spec.RuntimeBound > t.Lease) {
		spec.RuntimeBound = t.Lease
	}
	if t.Lease > 0 && (stays || spec.Runtime == 0 || spec.Runtime > t.Lease) {
		spec.Runtime = t.Lease
	}
	return spec
}

// offer is a task as it would be on one host.
type offer struct {
	task   *task
	spec   *typedSpec
	demand []float64
}

// offerOn returns the task as it would be on h, if it can start there. A task
// runs, more slowly, on less CPU, disk or network than was predicted, so those are cut to the host.
func (b *books) offerOn(h *host, t *task) (offer, bool) {
	i := slices.IndexFunc(t.sizing.specs, func(spec typedSpec) bool { return spec.hostType == h.Type })
	if i < 0 || !t.welcomeOn(h) || slices.Contains(h.silentKinds, t.KindOrDefault()) {
		return offer{}, false
	}
	spec := &t.sizing.specs[i]
	if len(spec.demand) != len(b.dimensions) {
		spec.demand = spec.Demand().Vector(b.dimensions)
	}
	demand := spec.demand
	for i, ceiling := range b.roomOf(h).ceiling {
		if i == memoryIndex || demand[i] <= ceiling || i == cpuIndex && ceiling == 0 {
			continue
		}
		if _, requested := t.Resources[b.dimensions[i]]; !requested {
			demand = slices.Clone(demand)
			demand[i] = ceiling
		}
	}
	return offer{t, spec, demand}, true
}

// specOn returns the offer's spec with the cuts that h called for.
func (b *books) specOn(h *host, o offer) cluster.Spec {
	cuts := cluster.Resources{}
	for i, dimension := range b.dimensions {
		if _, has := h.Capacity[dimension]; has && o.demand[i] != o.spec.demand[i] {
			cuts[dimension] = o.demand[i]
		}
	}
	return o.spec.With(cuts)
}

func describeAmount(dimension string, amount float64) string {
	return fmt.Sprintf("%s %s", cluster.FormatAmount(dimension, amount), dimension)
}
