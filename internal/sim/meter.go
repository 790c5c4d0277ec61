package sim

import "github.com/snugvm/snug/internal/cluster"

// movingShare is the part of its CPU with which a moving VM loads its target.
const movingShare = 0.1

// cpu is the index of that dimension in every vector.
const cpu = 0

// meter is one dimension of a host.
type meter struct {
	load            line
	capacity, limit float64 // limit leaves out the host's reserve
	table           cluster.PowerTable
	// tariff adds up the joules above idle that a load of level 1, and one of slope 1, would have been
	// charged. So a VM's part is worked out only when its own load changes, however busy its host is.
	tariff line
}

// tally is what has been integrated for one host, or for all.
type tally struct {
	joules, onSeconds float64
	// Seconds in which the host was short of anything, of CPU, and of what cannot be shared out.
	overloaded, cpuShort, rigidShort float64
	cpuAsked, cpuUnmet               float64 // core-seconds
}

func (t *tally) add(other *tally) {
	t.joules += other.joules
	t.onSeconds += other.onSeconds
	t.overloaded += other.overloaded
	t.cpuShort += other.cpuShort
	t.rigidShort += other.rigidShort
	t.cpuAsked += other.cpuAsked
	t.cpuUnmet += other.cpuUnmet
}

// span is the time in which any of some lines is above its limit. Each can be so only at the start or at the end.
type span struct{ leading, trailing float64 }

func (s *span) cover(start, end, from, to float64) {
	if start == from {
		s.leading = max(s.leading, end-from)
	} else {
		s.trailing = max(s.trailing, to-start)
	}
}

func (s span) within(seconds float64) float64 { return min(s.leading+s.trailing, seconds) }

// advance integrates a host up to now. It comes before every change to the host's load or power.
func (e *engine) advance(h *host) {
	from, to := h.advanced-e.sampled, e.now-e.sampled
	seconds := e.now - h.advanced
	h.advanced = e.now
	if seconds == 0 || h.power == off || h.power == failed {
		return
	}
	h.onSeconds += seconds
	cooled := (1 + e.Power.Cooling) * seconds
	if h.power == booting {
		h.joules += h.bootWatts * cooled
		return
	}
	idle := h.Power.Watts(0) * cooled
	h.joules += idle
	if len(h.stays) == 0 {
		return
	}
	h.idleTariff += idle / h.weight

	var anything, rigid span
	for d := range h.meters {
		m := &h.meters[d]
		h.joules += m.charge(from, to, cooled)
		start, end := m.load.above(m.limit, from, to)
		if start == end {
			continue
		}
		anything.cover(start, end, from, to)
		if !e.elastic[d] {
			rigid.cover(start, end, from, to)
		} else if d == cpu {
			h.cpuShort += end - start
			h.cpuUnmet += m.load.integral(start, end) - m.limit*(end-start)
			h.lag += end - start - m.load.served(m.limit, start, end)
		}
	}
	h.overloaded += anything.within(seconds)
	h.rigidShort += rigid.within(seconds)
	h.cpuAsked += h.meters[cpu].load.integral(from, to)
}

// charge returns the joules above idle that the meter's load draws, and adds them to its tariff.
func (m *meter) charge(from, to, seconds float64) float64 {
	middle := (from + to) / 2
	mean := m.load.at(middle)
	if len(m.table) < 2 || m.capacity == 0 || mean <= m.capacity*tolerance {
		return 0
	}
	joules := (meanWatts(m.table, m.load.at(from)/m.capacity, m.load.at(to)/m.capacity) - m.table[0]) * seconds
	m.tariff.level += joules / mean
	m.tariff.slope += joules / mean * middle
	return joules
}

// stay is a VM's presence on a host. A moving VM has two.
type stay struct {
	vm       *vm
	host     *host
	incoming bool
	index    int // in host.stays
	parts    []part
	// weight is its claim on the host's idle watts, and price what it pays a second.
	weight, price float64
	// billed is when it was last billed, and idleTariff its host's at that time.
	billed, idleTariff float64
}

// part is one dimension of a stay.
type part struct {
	size   float64
	usage  []float64
	load   line
	tariff line // its meter's when it was last billed
}

// enter puts a VM's load on a host.
func (e *engine) enter(v *vm, h *host, incoming bool) *stay {
	e.advance(h)
	s := &stay{vm: v, host: h, incoming: incoming, index: len(h.stays), parts: make([]part, len(e.dimensions)),
		billed: e.now, idleTariff: h.idleTariff}
	demand := v.DemandFor(h.Type)
	for d, dimension := range e.dimensions {
		s.parts[d] = part{size: demand[dimension], usage: v.life.Usage[dimension], tariff: h.meters[d].tariff}
		if !incoming {
			s.price += demand[dimension] * e.Prices.Resources[dimension] / secondsPerHour
		}
	}
	// A VM that asks for no CPU still keeps its host on.
	s.weight = max(s.parts[cpu].size, 1e-6*h.meters[cpu].capacity, 1e-6)
	h.stays = append(h.stays, s)
	h.weight += s.weight
	e.reload(s)
	e.changed(h)
	return s
}

// exit takes a VM's load off a host.
func (e *engine) exit(s *stay) {
	h := s.host
	e.bill(s)
	last := h.stays[len(h.stays)-1]
	h.stays[s.index], last.index = last, s.index
	h.stays = h.stays[:len(h.stays)-1]
	h.weight -= s.weight
	for d := range s.parts {
		h.meters[d].replace(s.parts[d].load, line{})
	}
	if len(h.stays) == 0 {
		h.clearLoad()
	}
	e.changed(h)
}

func (m *meter) replace(old, with line) {
	m.load.level += with.level - old.level
	m.load.slope += with.slope - old.slope
}

// clearLoad sheds the rounding errors that adding and taking away leave behind.
func (h *host) clearLoad() {
	h.weight = 0
	for d := range h.meters {
		h.meters[d].load = line{}
	}
}

// bill gives a VM its part of what its host has drawn. It comes before every change to the stay's load.
func (e *engine) bill(s *stay) {
	h, v := s.host, s.vm
	e.advance(h)
	v.joules += s.weight * (h.idleTariff - s.idleTariff)
	for d := range s.parts {
		p, tariff := &s.parts[d], h.meters[d].tariff
		v.joules += p.load.level*(tariff.level-p.tariff.level) + p.load.slope*(tariff.slope-p.tariff.slope)
		p.tariff = tariff
	}
	if asked := s.parts[cpu].load.integral(s.billed-e.sampled, e.now-e.sampled); s.incoming {
		v.cpuMoving += asked
	} else {
		v.cpuAsked += asked
	}
	v.rent += s.price * (e.now - s.billed)
	s.billed, s.idleTariff = e.now, h.idleTariff
}

// reload works out a stay's load from now to the next usage sample.
func (e *engine) reload(s *stay) {
	for d := range s.parts {
		p := &s.parts[d]
		load := line{level: p.size}
		if last := len(p.usage) - 1; last >= 0 {
			k := max(e.sample-s.vm.firstSample, 0)
			now, next := p.usage[min(k, last)], p.usage[min(k+1, last)]
			load = line{p.size * now / 100, p.size * (next - now) / 100 / float64(e.UsageInterval)}
		} else if d == cpu && s.vm.worker != nil {
			load.level = min(s.vm.worker.asked, p.size)
		}
		if s.incoming && e.elastic[d] {
			load = line{load.level * movingShare, load.slope * movingShare}
		}
		s.host.meters[d].replace(p.load, load)
		p.load = load
	}
}

// nextSample moves every load on to the next stretch between two usage samples.
func (e *engine) nextSample() {
	e.billAll()
	e.sample++
	e.sampled = e.now
	e.set(e.sampler, float64(e.sample+1)*float64(e.UsageInterval))
	if e.sample >= e.lastSample {
		e.stop(e.sampler)
	}
	for _, h := range e.hosts {
		h.clearLoad()
		for _, s := range h.stays {
			for d := range s.parts {
				s.parts[d].load = line{}
			}
			h.weight += s.weight
			e.reload(s)
		}
		e.pace(h)
	}
}

func (e *engine) billAll() {
	for _, h := range e.hosts {
		e.advance(h)
		for _, s := range h.stays {
			e.bill(s)
		}
	}
}
