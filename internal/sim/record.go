package sim

// maxPoints bounds a result's series. A longer simulation has wider points.
const maxPoints = 512

// Point holds the cluster's means over the time since the point before it.
type Point struct {
	At      float64 `json:"at"`
	Watts   float64 `json:"watts"`
	HostsOn float64 `json:"hosts_on"`
	// Overloaded is the number of hosts that were short of something.
	Overloaded float64 `json:"hosts_overloaded"`
	CPU        float64 `json:"cpu"`   // asked for
	Moves      int     `json:"moves"` // started
}

// HostRow is one interval of a host's history. CPU and Watts are means over it; the rest is as at its end.
type HostRow struct {
	At              float64
	Host, State     string
	VMs             int
	CPU, Watts      float64
	OverloadSeconds float64
}

// VMRow is one interval of a VM's history, like a [HostRow].
type VMRow struct {
	At         float64
	VM, Host   string
	CPU, Watts float64
}

// recorder keeps the series and the histories.
type recorder struct {
	// marks are the running totals at every multiple of step.
	marks []mark
	step  float64

	// These are the totals when the last rows of history were written.
	historyAt   float64
	hostHistory []tally
	vmHistory   []tally
}

type mark struct {
	at    float64
	moves int
	tally
}

func (e *engine) scheduleRecords() {
	e.step = float64(e.Interval)
	if len(e.workers) > 0 {
		// Tasks change the load at any moment, and may be over within one interval.
		e.step /= 1024
	}
	for e.horizon/e.step > maxPoints {
		e.step *= 2
	}
	e.marks = []mark{{}}
	next := &timer{rank: rankObserve}
	next.fire = func() {
		e.mark()
		e.set(next, float64(len(e.marks))*e.step)
	}
	e.set(next, e.step)

	if e.options.Host == nil && e.options.VM == nil {
		return
	}
	e.hostHistory, e.vmHistory = make([]tally, len(e.hosts)), make([]tally, len(e.vms))
	rows, intervals := &timer{rank: rankObserve}, 1.0
	rows.fire = func() {
		e.writeHistory()
		intervals++
		e.set(rows, intervals*float64(e.Interval))
	}
	e.set(rows, float64(e.Interval))
}

func (e *engine) mark() {
	now := mark{at: e.now, moves: len(e.result.Moves)}
	for _, h := range e.hosts {
		e.advance(h)
		now.add(&h.tally)
	}
	if e.marks = append(e.marks, now); len(e.marks) > maxPoints && e.now == maxPoints*e.step {
		for i := range maxPoints/2 + 1 {
			e.marks[i] = e.marks[2*i]
		}
		e.marks, e.step = e.marks[:maxPoints/2+1], 2*e.step
	}
	switch {
	case e.options.Progress == nil:
	case e.Duration > 0:
		e.options.Progress(e.now / float64(e.Duration))
	default:
		e.options.Progress(1 - float64(e.open)/float64(len(e.result.Tasks)))
	}
}

func (e *engine) writeHistory() {
	seconds := e.now - e.historyAt
	e.historyAt = e.now
	e.billAll()
	for i, h := range e.hosts {
		before := &e.hostHistory[i]
		if e.options.Host != nil && (h.power != off || h.onSeconds > before.onSeconds) {
			e.options.Host(HostRow{e.now, h.Name, h.power.String(), len(h.stays),
				(h.cpuAsked - before.cpuAsked) / seconds, (h.joules - before.joules) / seconds, h.overloaded - before.overloaded})
		}
		*before = h.tally
	}
	for i := range e.vms {
		v, before := &e.vms[i], &e.vmHistory[i]
		if e.options.VM != nil && (v.stay != nil || v.joules > before.joules || v.cpuAsked > before.cpuAsked) {
			e.options.VM(VMRow{e.now, v.Name, v.last.Name, (v.cpuAsked - before.cpuAsked) / seconds, (v.joules - before.joules) / seconds})
		}
		before.cpuAsked, before.joules = v.cpuAsked, v.joules
	}
}

func (e *engine) closeRecords() {
	if e.hostHistory != nil && e.now > e.historyAt {
		e.writeHistory()
	}
	if e.now > e.marks[len(e.marks)-1].at {
		e.mark()
	}
	e.result.Series = make([]Point, len(e.marks)-1)
	for i, now := range e.marks[1:] {
		before := &e.marks[i]
		seconds := now.at - before.at
		e.result.Series[i] = Point{now.at, (now.joules - before.joules) / seconds, (now.onSeconds - before.onSeconds) / seconds,
			(now.overloaded - before.overloaded) / seconds, (now.cpuAsked - before.cpuAsked) / seconds, now.moves - before.moves}
	}
}
