package plan

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// reinsertion is ruin and recreate: it takes a few VMs off their hosts, puts
// each back where it adds least, and keeps the result as simulated annealing
// would. It never overloads a host, and serves every rule and goal.
type reinsertion struct {
	*lane
	*inserter
	adopted *outcome // the record when it was last looked at

	// energy is the score with a penalty for each VM that has no host. Below mark, it may beat the record.
	energy, mark float64
	out          []int
	age          int // steps since the search was last heated
	settling     int // work spent on offers

	// The state of one step.
	journal []move // where each VM was before each change
	queue   []int  // VMs to place
	failed  []int
	mates   []int
}

const (
	coolingSteps = 60 // for each VM
	mostPushes   = 4
)

func (s *reinsertion) advance(until int) {
	if best := s.record.best(); s.inserter == nil || best != s.adopted && !s.exploring() {
		s.adopt(best)
	}
	for s.work < until && !s.done() {
		s.step()
		s.work, s.looked = s.work+s.looked+20*len(s.journal)+10, 0
		if s.settling <= s.work/4 {
			s.offerIfBetter()
		}
	}
	if s.done() {
		s.offerIfBetter()
	}
}

func (s *reinsertion) adopt(best *outcome) {
	s.adopted, s.inserter = best, newInserter(best.reached.Clone(), s.seed+uint64(s.work))
	s.evict()
	s.out = s.waiting()
	s.energy = s.score(s.figures(s.moves, nil))
	s.mark = best.score
	for _, vm := range s.out {
		s.energy, s.mark = s.energy+s.penalty(vm), s.mark+s.penalty(vm)
	}
	s.work += len(s.vms)
}

func (s *reinsertion) offerIfBetter() {
	if s.energy >= s.mark-s.tolerance() {
		return
	}
	estimate, o := s.score(s.figures(s.moves, nil)), s.record.offer(s.Packing)
	cost := 10 * (len(s.vms) + len(s.hosts) + s.moves*len(o.waves)) * (1 + 10*s.limits.SpareHosts)
	s.work, s.settling = s.work+cost, s.settling+cost
	if o == s.record.best() {
		s.adopted, s.mark = o, s.energy+max(o.score-estimate, 0)
	} else if !slices.Equal(o.reached.hostOf, s.hostOf) && len(s.out) == 0 { // no order of moves leads here
		s.adopt(s.record.best())
	}
}

// exploring reports whether the search is too warm for its state to be judged against the record.
func (s *reinsertion) exploring() bool { return s.temperature() > 0.002*s.typical }

// temperature falls to zero and starts again. The larger the cluster, the more
// ways there are to make it slightly worse, so the colder it starts.
func (s *reinsertion) temperature() float64 {
	period := coolingSteps * len(s.vms)
	unit := min(max(s.weights.Moves, 0.02*s.typical), 0.05*s.typical)
	return unit * min(1, 50/float64(len(s.vms))) * (1 - float64(s.age%period)/float64(period))
}

func (s *reinsertion) step() {
	s.age++
	before := s.energy
	threshold := before + s.temperature()*s.random.ExpFloat64() + s.tolerance()
	s.journal, s.queue, s.failed, s.invited = s.journal[:0], s.queue[:0], s.failed[:0], Nowhere
	retried := s.retry()
	s.ruin()
	if s.recreate(threshold) && s.energy <= threshold {
		s.out = append(s.out[:len(s.out)-retried], s.failed...)
		return
	}
	for _, undone := range slices.Backward(s.journal) {
		s.Put(undone.vm, undone.from)
	}
	s.energy = before
}

// retry queues one of the VMs that have no host, with its mates, and lists them last among those.
func (s *reinsertion) retry() (count int) {
	if len(s.out) == 0 || s.chance(0.3) {
		return 0
	}
	for _, vm := range s.withMates(nil, pick(s.random, s.out)) {
		if i, last := slices.Index(s.out, vm), len(s.out)-1-count; i >= 0 {
			s.out[i], s.out[last] = s.out[last], s.out[i]
			s.energy, s.queue, count = s.energy-s.penalty(vm), append(s.queue, vm), count+1
		} else {
			s.lift(vm)
		}
		for _, r := range s.rulesOf[vm] {
			s.lift(pick(s.random, s.rules[r].members))
		}
	}
	return count
}

// ruin may empty hosts and invite an idle one, and lifts a few VMs besides.
func (s *reinsertion) ruin() {
	if off := s.hostsOff(); len(off) > 0 && s.chance(0.3) {
		s.invited = pick(s.random, off)
		if vm := s.random.IntN(len(s.vms)); s.origin[vm] != Nowhere && !s.On(s.origin[vm]) {
			s.invited = s.origin[vm]
		}
	}
	for emptying := s.invited != Nowhere || s.chance(0.4); emptying && s.hostsOn > 0; emptying = s.chance(0.3) {
		host := pick(s.random, s.HostsOn())
		if other := pick(s.random, s.HostsOn()); len(s.vmsOn[other]) < len(s.vmsOn[host]) {
			host = other
		}
		for _, vm := range slices.Clone(s.vmsOn[host]) {
			s.lift(vm)
		}
	}
	for lifting := len(s.queue) == 0 || s.chance(0.6); lifting && s.hostsOn > 0; lifting = s.chance(0.75) {
		s.liftOneOf(pick(s.random, s.HostsOn()))
	}
}

// liftOneOf prefers a VM that costs no further move.
func (s *reinsertion) liftOneOf(host int) {
	if len(s.vmsOn[host]) == 0 {
		return
	}
	vm := pick(s.random, s.vmsOn[host])
	for tries := 2; tries > 0 && s.origin[vm] == host; tries-- {
		vm = pick(s.random, s.vmsOn[host])
	}
	s.lift(vm)
}

// lift queues a VM and its mates.
func (s *reinsertion) lift(vm int) {
	s.mates = s.withMates(s.mates[:0], vm)
	for _, mate := range s.mates {
		if host := s.hostOf[mate]; host != Nowhere && !s.fixed[mate] {
			s.Take(mate)
			s.energy -= s.Added(mate, host)
			s.journal, s.queue = append(s.journal, move{mate, host, Nowhere}), append(s.queue, mate)
		}
	}
}

// recreate places the queue, and gives up once the energy must end above the threshold.
func (s *reinsertion) recreate(threshold float64) bool {
	s.random.Shuffle(len(s.queue), func(i, j int) { s.queue[i], s.queue[j] = s.queue[j], s.queue[i] })
	if s.chance(0.7) {
		slices.SortFunc(s.queue, func(a, b int) int {
			return cmp.Compare(s.size(s.least.row(b)), s.size(s.least.row(a)))
		})
	}
	s.blink = 0.1 * s.random.Float64()
	pushes := s.random.IntN(mostPushes + 1)
	for i := 0; i < len(s.queue); i++ {
		vm := s.queue[i]
		host := s.cheapestHost(vm)
		if pushes > 0 && (host == Nowhere || !s.On(host) && host != s.invited) {
			if pushes--; s.makeRoom(vm) {
				host = s.cheapestHost(vm)
			}
		}
		if host == Nowhere {
			s.energy, s.failed = s.energy+s.penalty(vm), append(s.failed, vm)
		} else {
			s.energy, s.journal = s.energy+s.Added(vm, host), append(s.journal, move{vm, Nowhere, host})
			s.Put(vm, host)
		}
		if s.energy > threshold && s.weights.Balance == 0 && pushes == 0 {
			return false
		}
	}
	return true
}

// makeRoom lifts VMs off the roomiest of a few hosts until this one fits there.
func (s *reinsertion) makeRoom(vm int) bool {
	if s.hostsOn == 0 {
		return false
	}
	host, least := Nowhere, math.Inf(1)
	for range 4 {
		other := pick(s.random, s.HostsOn())
		s.count(vm, other, 1)
		if risk := s.Risk(other, s.Z); risk < least && s.suits(vm, other) {
			host, least = other, risk
		}
		s.count(vm, other, -1)
	}
	for tries := 4; host != Nowhere && tries > 0 && !s.Admits(vm, host); tries-- {
		s.liftOneOf(host)
	}
	return host != Nowhere
}

func (s *reinsertion) chance(probability float64) bool { return s.random.Float64() < probability }

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
