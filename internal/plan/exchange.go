package plan

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/snugvm/snug/internal/knapsack"
)

// The limits of one exchange.
const (
	mostSingles = 24
	mostPairs   = 40
	mostGives   = 8
	mostWork    = 20_000
)

// lightest is the weight that every host and dimension starts with.
const lightest = 4

// exchanger ends overloads among the open hosts by exchanging up to two VMs
// each way. Each host and dimension has a weight for its overload, which rises
// where no exchange helps, until the overload is pushed somewhere else.
type exchanger struct {
	*Packing
	random     *rand.Rand
	open       []int
	overloaded []int

	weight matrix
	// excess is how far each host's load passes its room, and perUnit turns that into mean VMs.
	excess  matrix
	perUnit []float64
	// charge is how many mean VMs are added to any overload, which favours a few large overloads over many small.
	charge float64

	sieve  sieve
	stalls []stall // by host
	gives  []int   // the bundles that the overloaded host offers
}

// stall is what a host brings to an exchange. It is out of date while it has no bundles.
type stall struct {
	// bundles are what it can give: nothing, then single VMs, then pairs.
	bundles  []bundle
	overload float64

	packedBundles               []uint64
	packedExcess, packedWeights uint64
}

// bundle is up to two VMs.
type bundle [2]int32

const noVM = -1

var nothing = bundle{noVM, noVM}

// swap is an exchange of bundles with another host, and what it adds to the weighted overload.
type swap struct {
	other      int
	give, take bundle
	delta      float64
}

func newExchanger(p *Packing, seed uint64) *exchanger {
	e := &exchanger{
		Packing: p, random: rand.New(rand.NewPCG(seed, 1)), sieve: newSieve(p.problem), stalls: make([]stall, len(p.hosts)),
		weight: newMatrix(len(p.hosts), len(p.dimensions)), excess: newMatrix(len(p.hosts), len(p.dimensions)), perUnit: slices.Clone(p.none),
	}
	for vm := range p.vms {
		floats.Add(e.perUnit, p.least.row(vm))
	}
	for d, total := range e.perUnit {
		e.perUnit[d] = float64(len(p.vms)) / cmp.Or(total, 1)
	}
	e.charge = 1
	e.fadeWeights(0)
	for host := range p.hosts {
		e.update(host)
	}
	return e
}

// fadeWeights multiplies all weights, but leaves none below the lightest.
func (e *exchanger) fadeWeights(factor float64) {
	for host := range e.hosts {
		weights := e.weight.row(host)
		for d, weight := range weights {
			weights[d] = max(math.Floor(factor*weight), lightest)
		}
		e.reweigh(host)
	}
}

func (e *exchanger) reweigh(host int) {
	s := &e.stalls[host]
	s.overload, s.packedWeights = e.overloadAfter(host, nothing, nothing), e.sieve.packWeights(e.weight.row(host))
}

// shift moves a VM and keeps track of what that changes.
func (e *exchanger) shift(vm, to int) {
	from := e.hostOf[vm]
	e.Put(vm, to)
	for _, host := range [...]int{from, to} {
		if host != Nowhere {
			e.update(host)
		}
	}
}

func (e *exchanger) update(host int) {
	s, excess := &e.stalls[host], e.excess.row(host)
	floats.AddScaledTo(excess, e.load.row(host), -1-knapsack.Slack, e.usable.row(host))
	was := s.overload > 0
	s.bundles, s.packedExcess = s.bundles[:0], e.sieve.packExcess(excess)
	if e.reweigh(host); s.overload > 0 && !was {
		e.overloaded = append(e.overloaded, host)
	} else if s.overload == 0 && was {
		i := slices.Index(e.overloaded, host)
		e.overloaded = slices.Delete(e.overloaded, i, i+1)
	}
}

func (e *exchanger) demandOf(vm int32) []float64 {
	if vm == noVM {
		return e.none
	}
	return e.least.row(int(vm))
}

// overloadAfter returns a host's weighted overload if one bundle left it and another came.
func (e *exchanger) overloadAfter(host int, leaving, coming bundle) (overload float64) {
	left0, left1, came0, came1 := e.demandOf(leaving[0]), e.demandOf(leaving[1]), e.demandOf(coming[0]), e.demandOf(coming[1])
	weights := e.weight.row(host)
	for d, excess := range e.excess.row(host) {
		if excess += came0[d] + came1[d] - left0[d] - left1[d]; excess > 0 {
			overload += weights[d] * (e.charge + excess*e.perUnit[d])
		}
	}
	return overload
}

// force puts a VM on the open host where it adds the least overload, if rules allow any.
func (e *exchanger) force(vm int) bool {
	best := offer{Nowhere, math.Inf(1)}
	for _, host := range e.open {
		added := e.overloadAfter(host, nothing, bundle{int32(vm), noVM}) - e.stalls[host].overload
		if added < best.price && e.forbidden(vm, host).kind == noObstacle {
			if best = (offer{host, added}); added == 0 {
				break
			}
		}
	}
	e.shift(vm, best.host)
	return best.host != Nowhere
}

func (e *exchanger) stocked(host int) *stall {
	if len(e.stalls[host].bundles) == 0 {
		e.stock(host)
	}
	return &e.stalls[host]
}

// stock lists a host's bundles, or a sample if it has many.
func (e *exchanger) stock(host int) {
	s, vms := &e.stalls[host], e.vmsOn[host]
	s.bundles = append(s.bundles, nothing)
	start := e.random.IntN(len(vms) + 1)
	for i := 0; i < len(vms) && len(s.bundles) <= mostSingles; i++ {
		if vm := vms[(start+i)%len(vms)]; !e.fixed[vm] {
			s.bundles = append(s.bundles, bundle{int32(vm), noVM})
		}
	}
	singles := len(s.bundles) - 1
	for gap := 1; gap < singles; gap++ {
		for i := 1; i+gap <= singles && len(s.bundles) <= singles+mostPairs; i++ {
			s.bundles = append(s.bundles, bundle{s.bundles[i][0], s.bundles[i+gap][0]})
		}
	}
	s.packedBundles = s.packedBundles[:0]
	for _, b := range s.bundles {
		s.packedBundles = append(s.packedBundles, e.sieve.packSum(e.demandOf(b[0]), e.demandOf(b[1])))
	}
}

// exchange works on one overloaded host, and returns the work that took.
func (e *exchanger) exchange() (work int) {
	if len(e.overloaded) == 0 {
		return 1
	}
	host := pick(e.random, e.overloaded)
	best := swap{other: Nowhere, delta: -1e-9}
	work = e.chooseGives(host)
	start := e.random.IntN(len(e.open))
	for i := 0; i < len(e.open) && work < mostWork && best.other == Nowhere; i++ {
		if other := e.open[(start+i)%len(e.open)]; other != host {
			work += e.compare(host, other, &best)
		}
	}
	if best.other == Nowhere {
		e.raiseWeights(host)
		return work + 10
	}
	for i := range 2 {
		if vm := best.give[i]; vm != noVM {
			e.shift(int(vm), best.other)
		}
		if vm := best.take[i]; vm != noVM {
			e.shift(int(vm), host)
		}
	}
	return work + 50
}

// chooseGives picks the bundles that a host offers. Of many, it prefers those that relieve it most for their size.
func (e *exchanger) chooseGives(host int) (work int) {
	s := e.stocked(host)
	e.gives = e.gives[:0]
	for g := 1; g < len(s.bundles); g++ {
		e.gives = append(e.gives, g)
	}
	if len(e.gives) <= mostGives {
		return 0
	}
	e.gives = sortBy(e.gives, func(g int) float64 {
		b := s.bundles[g]
		size := floats.Dot(e.perUnit, e.demandOf(b[0])) + floats.Dot(e.perUnit, e.demandOf(b[1]))
		return (e.overloadAfter(host, b, nothing) - s.overload) / (size + 1e-9) * e.random.Float64()
	})[:mostGives]
	return 15 * len(s.bundles)
}

func (e *exchanger) raiseWeights(host int) {
	weights := e.weight.row(host)
	for d, excess := range e.excess.row(host) {
		if excess > 0 {
			weights[d]++
		}
	}
	if slices.Max(weights) > heaviest {
		e.fadeWeights(0.9)
	}
	e.update(host) // for another sample of its bundles
}

// compare looks through the exchanges between two hosts for one that beats the best.
func (e *exchanger) compare(host, other int, best *swap) (work int) {
	ours, theirs := &e.stalls[host], e.stocked(other)
	before := ours.overload + theirs.overload
	limit := uint64(int((before+best.delta)/e.charge) + 1)
	for _, g := range e.gives {
		give, packed := ours.bundles[g], ours.packedBundles[g]
		for t := 0; ; t++ {
			t = sift(theirs.packedBundles, t, ours.packedExcess-packed, ours.packedWeights, theirs.packedExcess+packed, theirs.packedWeights, limit)
			if t == len(theirs.bundles) {
				break
			}
			take := theirs.bundles[t]
			delta := e.overloadAfter(host, give, take) + e.overloadAfter(other, take, give) - before
			if work += 2 + len(e.none)/2; delta < best.delta && e.allows(give, other) && e.allows(take, host) {
				*best, limit = swap{other, give, take, delta}, uint64(int((before+delta)/e.charge)+1)
			}
		}
	}
	return work + 1 + len(e.gives)*(4+len(theirs.bundles))/6
}

func (e *exchanger) allows(b bundle, host int) bool {
	return !slices.ContainsFunc(b[:], func(vm int32) bool { return vm != noVM && e.forbidden(int(vm), host).kind != noObstacle })
}
