package control_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

var (
	histories = flag.Uint64("histories", 200, "how many seeded histories of faults to play")
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first history")
)

const (
	stormSeconds = 300  // faults and submissions happen in these
	calmSeconds  = 3000 // and every task must end within these more
)

// TestFaults plays crashes, partitions, and lost, late and repeated messages against the controller.
func TestFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		w := newStorm(t, seed)
		for w.second = 0; w.second < stormSeconds || !w.settled(); w.second++ {
			w.require(w.second < stormSeconds+calmSeconds, "some task never ends, or a stale copy stays")
			w.tick()
			w.checkHosts()
		}
		w.require(len(w.saved) == w.accepted, "an accepted task was lost")
	}
}

// storm is a small cluster on a bad network, which shares no code with the controller.
type storm struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	second int

	control    *control.Control
	saved      map[string]control.TaskRecord
	savedHosts map[string]control.HostRecord
	accepted   int

	machines []*machine
	inFlight []message
}

type message struct {
	due  int
	host *machine
	body any // an event for the placer, or an order or an acknowledgement for the host
}

type machine struct {
	host                 cluster.Host
	incarnation, counter uint64
	downUntil, cutUntil  int
	attempts             []*copyOfTask // every one that it has heard of
}

type copyOfTask struct {
	order   cluster.Start
	left    int // seconds
	outcome cluster.Outcome
	taken   bool // the placer has acknowledged its exit
}

func newStorm(t *testing.T, seed uint64) *storm {
	w := &storm{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), control: control.New(control.Settings{}),
		saved: map[string]control.TaskRecord{}, savedHosts: map[string]control.HostRecord{},
	}
	for i := range 2 + w.random.IntN(3) {
		capacity := cluster.Resources{cluster.CPU: float64(4 + 4*w.random.IntN(2)), cluster.Memory: float64(8+8*w.random.IntN(2)) * gibibyte}
		w.machines = append(w.machines, &machine{host: cluster.Host{Name: fmt.Sprint("h", i), Capacity: capacity, Kinds: cluster.Kinds()}})
	}
	return w
}

func (w *storm) require(holds bool, format string, args ...any) {
	if !holds {
		require.FailNow(w.t, fmt.Sprintf(format, args...), "-first-seed %d, second %d", w.seed, w.second)
	}
}

func (w *storm) now() time.Time { return time.Unix(1.8e9+int64(w.second), 0) }

func (w *storm) strikes(chance float64) bool {
	return w.second < stormSeconds && w.random.Float64() < chance
}

func (w *storm) send(host *machine, body any) {
	for copies := 0; (copies == 0 || w.strikes(0.1)) && !w.strikes(0.15); copies++ {
		delay := 0
		if w.strikes(0.2) {
			delay = w.random.IntN(45)
		}
		w.inFlight = append(w.inFlight, message{w.second + delay, host, body})
	}
}

func (w *storm) tick() {
	if w.strikes(0.01) {
		w.restartPlacer()
	}
	for _, m := range w.machines {
		w.run(m)
	}
	events, exits := w.deliver()
	w.command()
	orders := w.control.Step(w.now(), events...)
	if w.strikes(0.01) {
		w.restartPlacer() // before the commit
		return
	}
	w.commit()
	if w.strikes(0.01) {
		w.restartPlacer() // after it, with nothing sent
		return
	}
	for _, exit := range exits {
		w.send(exit.host, exit.body.(cluster.Exit).Attempt)
	}
	for _, order := range orders {
		w.execute(order)
	}
}

func (w *storm) deliver() (events []cluster.Event, exits []message) {
	arriving := w.inFlight
	w.inFlight = nil
	for _, m := range arriving {
		event, forPlacer := m.body.(cluster.Event)
		switch {
		case m.due > w.second:
			w.inFlight = append(w.inFlight, m)
		case m.host != nil && (w.second < m.host.cutUntil || w.second < m.host.downUntil):
		case !forPlacer:
			w.obey(m.host, m.body)
		default:
			events = append(events, event)
			if _, isExit := event.(cluster.Exit); isExit {
				exits = append(exits, m)
			}
		}
	}
	return events, exits
}

// command plays the users and the operator.
func (w *storm) command() {
	if w.strikes(0.08) {
		request := job("t", float64(1+w.random.IntN(4)), float64(1+w.random.IntN(8)), float64(5+w.random.IntN(60)))
		switch w.random.IntN(4) {
		case 0:
			request.Kind, request.Lease = cluster.KindKVM, 40
		case 1:
			request.Repeatable = new(false)
		}
		id := fmt.Sprintf("%09d", w.second)
		w.require(w.control.Submit(w.now(), fmt.Sprint("user", w.random.IntN(3)), []string{id}, []cluster.Request{request}) == nil, "refused")
	}
	if len(w.saved) > 0 && w.strikes(0.01) {
		ids := slices.Sorted(maps.Keys(w.saved))
		_ = w.control.Cancel(w.now(), ids[w.random.IntN(len(ids))], "operator")
	}
	for _, m := range w.machines {
		if w.second < m.downUntil && w.strikes(0.1) {
			_ = w.control.ConfirmFenced(w.now(), m.host.Name, "operator")
		}
	}
}

func (w *storm) commit() {
	changes := w.control.Changes()
	for _, record := range changes.Tasks {
		before, known := w.saved[record.ID]
		w.require(!before.State.Final(), "%s changed after it had ended", record.ID)
		if w.saved[record.ID] = record; !known {
			w.accepted++
		}
		w.require(record.State != cluster.TaskSucceeded || w.count(record.ID, func(c *copyOfTask) bool { return c.outcome == cluster.OutcomeSucceeded }) > 0,
			"%s succeeded without running to its end", record.ID)
	}
	for _, record := range changes.Hosts {
		w.savedHosts[record.Name] = record
	}
}

func (w *storm) restartPlacer() {
	var saved control.Changes
	for _, id := range slices.Sorted(maps.Keys(w.saved)) {
		saved.Tasks = append(saved.Tasks, w.saved[id])
	}
	for _, name := range slices.Sorted(maps.Keys(w.savedHosts)) {
		saved.Hosts = append(saved.Hosts, w.savedHosts[name])
	}
	w.control = control.Restore(control.Settings{}, w.now(), saved)
}

func (w *storm) execute(order cluster.Order) {
	named := func(name string) *machine {
		return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.host.Name == name })]
	}
	switch order := order.(type) {
	case control.Size:
		sized := predictFromParams(order, nil)
		if w.strikes(0.2) {
			sized = control.Sized{Tasks: order.Tasks, Away: true}
		}
		w.inFlight = append(w.inFlight, message{w.second, nil, sized})
	case cluster.Start:
		w.send(named(order.Host), order)
	case cluster.Stop:
		w.send(named(order.Host), order)
	}
}

// obey is a monitor as it is specified: it starts an attempt at most once, and remembers a stop that comes first.
func (w *storm) obey(m *machine, body any) {
	find := func(attempt cluster.Attempt) (*copyOfTask, bool) {
		if i := slices.IndexFunc(m.attempts, func(c *copyOfTask) bool { return c.order.Attempt == attempt }); i >= 0 {
			return m.attempts[i], true
		}
		m.attempts = append(m.attempts, &copyOfTask{order: cluster.Start{Attempt: attempt}})
		return m.attempts[len(m.attempts)-1], false
	}
	switch body := body.(type) {
	case cluster.Start:
		c, known := find(body.Attempt)
		if !known {
			c.order, c.left = body, int(body.Spec.Runtime)+w.random.IntN(20)
			w.send(m, cluster.Started{Attempt: body.Attempt, Host: m.host.Name})
		}
		c.taken = false
	case cluster.Stop:
		if c, _ := find(body.Attempt); c.outcome == "" {
			c.outcome = body.Outcome
		}
	case cluster.Attempt:
		c, _ := find(body)
		c.taken = true
	}
}

func (w *storm) run(m *machine) {
	if w.strikes(0.003) {
		m.cutUntil = w.second + w.random.IntN(120)
	}
	crashes := w.second >= m.downUntil && w.strikes(0.003)
	if crashes {
		m.downUntil, m.incarnation, m.counter = w.second+1+w.random.IntN(120), m.incarnation+1, 0
	}
	report := cluster.Report{Monitor: m.host.Name, Host: m.host, Incarnation: m.incarnation}
	reports := w.second%5 == 0 && w.second >= m.downUntil
	for _, c := range m.attempts {
		switch c.left--; {
		case c.outcome != "":
		case crashes:
			c.outcome = cluster.OutcomeLost
		case c.left <= 0:
			c.outcome = cluster.OutcomeSucceeded
		case w.strikes(0.003):
			c.outcome = cluster.OutcomeOutOfMemory
		}
		attempt, kind := c.order.Attempt, c.order.Request.Kind
		if reports && !c.taken {
			report.VMs = append(report.VMs, cluster.VM{
				Name: attempt.String(), Attempt: attempt, Kind: kind, Demand: c.order.Spec.Demand(), SharedDisk: kind == cluster.KindKVM, Pinned: true,
			})
		}
		if c.outcome != "" && !c.taken && w.second >= m.downUntil {
			w.send(m, cluster.Exit{Attempt: attempt, Host: cluster.HostRef{Name: m.host.Name}, Outcome: c.outcome})
		}
	}
	if reports {
		m.counter++
		report.Counter = m.counter
		w.send(m, report)
	}
}

func (w *storm) count(task string, counts func(*copyOfTask) bool) (count int) {
	for _, m := range w.machines {
		for _, c := range m.attempts {
			if c.order.Attempt.Task == task && counts(c) {
				count++
			}
		}
	}
	return count
}

func (w *storm) checkHosts() {
	running := func(c *copyOfTask) bool { return c.outcome == "" }
	for _, m := range w.machines {
		var held cluster.Spec
		for _, c := range m.attempts {
			if !running(c) {
				continue
			}
			held.CPU, held.MemoryBytes = held.CPU+c.order.Spec.CPU, held.MemoryBytes+c.order.Spec.MemoryBytes
			request, id := c.order.Request, c.order.Attempt.Task
			w.require(request.MayRepeat() || w.count(id, running) == 1, "%s runs twice", id)
			w.require(request.MayRepeat() || c.order.Attempt.Number == 1 || c.order.Resume.Number > 0, "%s was run again", id)
		}
		w.require(held.CPU <= m.host.Capacity[cluster.CPU] && held.MemoryBytes <= m.host.Capacity[cluster.Memory], "%s is overbooked", m.host.Name)
	}
}

func (w *storm) settled() bool {
	for id, record := range w.saved {
		if !record.State.Final() || w.count(id, func(c *copyOfTask) bool { return c.outcome == "" }) > 0 {
			return false
		}
	}
	census := w.control.Census()
	return census.Waiting+census.Placed == 0
}
