package sim

// rank orders the timers of one instant.
type rank uint8

const (
	rankFinish  rank = iota // what ends at an instant has ended before anything else happens in it
	rankSample              // usage turns its corner
	rankDepart              // room is freed
	rankArrive              // and then taken
	rankScript              // so that it can name a VM that has just arrived
	rankObserve             // rounds and records see all of the above
)

// timer is a pending event. It can be set again or stopped, so the heap holds nothing stale.
type timer struct {
	at       float64
	fire     func()
	sequence uint64
	slot
	rank rank
}

func (t *timer) before(other *timer) bool {
	switch {
	case t.at != other.at:
		return t.at < other.at
	case t.rank != other.rank:
		return t.rank < other.rank
	}
	return t.sequence < other.sequence
}

// clock is the simulated time and what is still to come.
type clock struct {
	now      float64
	timers   queue[*timer]
	sequence uint64
}

func (c *clock) after(seconds float64, rank rank, fire func()) *timer {
	return c.at(c.now+seconds, rank, fire)
}

func (c *clock) at(at float64, rank rank, fire func()) *timer {
	t := &timer{rank: rank, fire: fire}
	c.set(t, at)
	return t
}

func (c *clock) set(t *timer, at float64) {
	c.sequence++
	t.at, t.sequence = max(at, c.now), c.sequence
	c.timers.put(t)
}

func (c *clock) stop(t *timer) {
	if t != nil {
		c.timers.drop(t)
	}
}

// fireDue fires every timer of the present instant, including those that they set.
func (c *clock) fireDue() {
	for len(c.timers) > 0 && c.timers[0].at <= c.now {
		c.timers.take().fire()
	}
}
