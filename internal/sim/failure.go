package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// meanTimeToFailure is that of one running host. It is infinite if hosts never fail at random.
func (s *Settings) meanTimeToFailure() float64 {
	if s.Failures.Probability == 0 {
		return math.Inf(1)
	}
	return -float64(s.Interval) / math.Log1p(-s.Failures.Probability)
}

// checkpointInterval returns the seconds of work between checkpoints, which is infinite without them.
func (s *Settings) checkpointInterval() float64 {
	checkpoint, mean := s.Failures.Checkpoint, s.meanTimeToFailure()
	cost := float64(checkpoint.Cost)
	switch young := math.Sqrt(2 * cost * mean); {
	case checkpoint.Every > 0:
		return float64(checkpoint.Every)
	case checkpoint.Rule == "" || math.IsInf(mean, 1):
		return math.Inf(1)
	case checkpoint.Rule == Young:
		return young
	case cost >= 2*mean:
		return mean
	default:
		ratio := cost / (2 * mean)
		return young*(1+math.Sqrt(ratio)/3+ratio/9) - cost
	}
}

// scheduleFailures gives each host a random stream of its own, so that the
// policies and schedulers that share a seed meet the same misfortunes.
func (e *engine) scheduleFailures() {
	mean := e.meanTimeToFailure()
	if math.IsInf(mean, 1) {
		return
	}
	for i, h := range e.hosts {
		random := rand.New(rand.NewPCG(e.Seed, uint64(i)))
		next := &timer{rank: rankScript}
		next.fire = func() {
			if h.power != off {
				e.fail(h, e.Failures.Repair)
			}
			e.set(next, e.now+random.ExpFloat64()*mean)
		}
		e.set(next, random.ExpFloat64()*mean)
	}
}

func (e *engine) scheduleScript() {
	for _, action := range e.scenario.Script {
		e.at(float64(action.At), rankScript, func() {
			switch {
			case action.Move != "":
				e.migrate(cluster.Move{VM: action.Move, To: action.To, Reason: "scripted"}, false)
			case action.Remove != "":
				e.remove(e.vmNamed[action.Remove])
			case action.Fail != "":
				e.fail(e.hostNamed[action.Fail], cmp.Or(action.Repair, e.Failures.Repair))
			default:
				h := e.hostNamed[action.Drain]
				h.State = cluster.HostDrain
				e.changed(h)
				e.urgent = true
			}
		})
	}
}

// fail stops a host dead. Its repair starts once the failure has been noticed.
func (e *engine) fail(h *host, repair cluster.Seconds) {
	if h.power == failed {
		return
	}
	e.result.Failures++
	e.stop(h.boot)
	e.setPower(h, failed)
	for _, m := range slices.Clone(h.queued) {
		if m.vm.move == m {
			e.endMove(m, cluster.ResultFailed, h.Name+" has failed")
		}
	}
	h.victims, h.waiting, h.queued = h.waiting, nil, nil
	for _, s := range slices.Clone(h.stays) {
		if s.incoming {
			e.endMove(s.vm.move, cluster.ResultFailed, h.Name+" has failed")
			continue
		}
		e.halt(s.vm, h.Name+" has failed")
		e.setState(s.vm, bound)
		h.victims = append(h.victims, s.vm)
	}
	if h.reports == 0 {
		// The controller knows every host from the start, even one that fails before its first round.
		state := cluster.HostOff
		if h.State == cluster.HostLost {
			state = h.State
		}
		e.tell(e.report(h, state))
	}
	e.after(e.Failures.Detection.Or(0), rankDepart, func() {
		e.detect(h)
		e.after(float64(repair), rankDepart, func() { e.repair(h) })
	})
}

func (e *engine) detect(h *host) {
	h.detected = true
	// The first report strikes its VMs off the controller's books; one of a lost host would not.
	e.tell(e.report(h, cluster.HostOff))
	e.tell(e.report(h, cluster.HostLost))
	e.answerWakers(h, cluster.ResultFailed, "it has failed")
	for _, v := range h.victims {
		e.reclaimTasks(v)
		e.rehouse(v, h)
	}
	h.victims = nil
}

// rehouse finds a new host for a VM that could not run on h. One that is pinned there waits for the repair.
func (e *engine) rehouse(v *vm, h *host) {
	switch {
	case v.state == gone:
	case !v.Pinned || v.Host != h.Name:
		e.askForHost(v)
	case h.power == failed:
		h.waiting = append(h.waiting, v)
	default:
		e.place(v, h)
	}
}

func (e *engine) repair(h *host) {
	h.detected = false
	e.setPower(h, off)
	if h.AlwaysOn {
		e.wake(h)
	}
	e.startWaiting(h)
}
