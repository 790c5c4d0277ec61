package control_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// rack plays hypervisors, their monitors and their power switches around a controller.
// It fails the test if a host is given more memory than it has, or is switched off while it is in use.
type rack struct {
	require.TestingT
	*control.Control
	settings control.Settings
	now      time.Time

	servers []*server
	guests  []*guest
	flights map[string]*flight // by guest
	// outcome says how a move goes. Without it, each is done in ten seconds.
	outcome func(cluster.Move) flight
	// deaf loses every order to move, and mute every answer.
	deaf, mute bool
	// beforeAnswer runs between a think and its answer.
	beforeAnswer func()

	moves   []cluster.Move // that have started
	powers  []cluster.Power
	actions []cluster.Action
	hosts   map[string]control.HostRecord
	record  *control.ConsolidationRecord
	due     []cluster.Event
}

type server struct {
	cluster.Host
	off, partial, ignoresOff, ignoresOn bool
	bootsAt                             time.Time
}

type guest struct {
	cluster.VM
	cores float64 // in use; negative if that cannot be measured
}

type flight struct {
	cluster.Move
	takes   time.Duration
	arrives bool
	answer  cluster.Result
	ends    time.Time
}

// optedIn lets every guest move, in rounds of a minute.
func optedIn(change ...func(*control.Settings)) control.Settings {
	settings := control.Settings{Consolidation: control.Consolidation{OptIn: []string{"*"}, Interval: 60, Boot: 60, MinOn: new(cluster.Seconds(60))}}
	for _, change := range change {
		change(&settings)
	}
	return settings
}

// newRack has hosts of 16 cores and 64 GiB.
func newRack(t require.TestingT, settings control.Settings, names ...string) *rack {
	require.NoError(t, settings.Validate())
	r := &rack{
		TestingT: t, Control: control.New(settings), settings: settings, now: time.Unix(1.8e9, 0),
		flights: map[string]*flight{}, hosts: map[string]control.HostRecord{},
	}
	for _, name := range names {
		r.servers = append(r.servers, &server{Host: cluster.Host{
			Name: name, Capacity: cluster.Resources{cluster.CPU: 16, cluster.Memory: 64 * gibibyte}, Power: cluster.PowerTable{100, 200}, Kinds: cluster.Kinds(),
		}})
	}
	r.pass(5 * time.Second)
	return r
}

// trustedRack is a rack whose hosts have all passed a wake test, and may be switched off once they have guests.
func trustedRack(t require.TestingT, settings control.Settings, names ...string) *rack {
	r := newRack(t, settings, names...)
	for _, name := range names {
		require.NoError(t, r.TestWake(r.now, name, "ada"))
	}
	r.pass(70 * time.Second)
	for _, name := range names {
		require.Equal(t, control.WakeTestPassed, r.status(name).Policy.WakeTest)
		require.NoError(t, r.AllowPower(r.now, name, true, "ada"))
	}
	r.powers = nil
	return r
}

func (r *rack) server(name string) *server {
	return r.servers[slices.IndexFunc(r.servers, func(s *server) bool { return s.Name == name })]
}

func (r *rack) guest(name string) *guest {
	return r.guests[slices.IndexFunc(r.guests, func(g *guest) bool { return g.Name == name })]
}

func (r *rack) status(name string) control.HostStatus {
	status, _ := r.Host(name, true)
	return status
}

// add starts a guest of 8 cores.
func (r *rack) add(name, host string, gibibytes, cores float64) *guest {
	g := &guest{cluster.VM{
		Name: name, UUID: "uuid of " + name, Host: host, Kind: cluster.KindKVM, Demand: cluster.Resources{cluster.CPU: 8, cluster.Memory: gibibytes * gibibyte},
	}, cores}
	r.guests = append(r.guests, g)
	return g
}

func (r *rack) running() (names []string) {
	for _, s := range r.servers {
		if !s.off {
			names = append(names, s.Name)
		}
	}
	return names
}

func (r *rack) logged(verb string) (reasons []string) {
	for _, action := range r.actions {
		if action.Verb == verb {
			reasons = append(reasons, action.Subject+": "+action.Reason)
		}
	}
	return reasons
}

// restart replaces the controller with one made from what it had saved.
func (r *rack) restart() {
	saved := control.Changes{Consolidation: r.record}
	for _, name := range slices.Sorted(maps.Keys(r.hosts)) {
		saved.Hosts = append(saved.Hosts, r.hosts[name])
	}
	r.Control, r.due = control.Restore(r.settings, r.now, saved), nil
}

func (r *rack) until(done func() bool) {
	for limit := r.now.Add(time.Hour); !done(); r.pass(5 * time.Second) {
		require.True(r, r.now.Before(limit), "it has not happened within an hour: %v", r.actions)
	}
}

// pass lets time go by, with a report every five seconds from each host that is on.
func (r *rack) pass(span time.Duration) {
	for end := r.now.Add(span); r.now.Before(end); {
		r.now = r.now.Add(5 * time.Second)
		r.land()
		for _, s := range r.servers {
			if !s.bootsAt.IsZero() && !r.now.Before(s.bootsAt) {
				s.off, s.bootsAt = false, time.Time{}
			}
			if !s.off {
				r.due = append(r.due, r.report(s))
			}
		}
		for first := true; first || len(r.due) > 0; first = false {
			r.step()
		}
	}
}

func (r *rack) report(s *server) cluster.Report {
	report := cluster.Report{Monitor: s.Name, Host: s.Host, Partial: s.partial}
	for _, g := range r.guests {
		if g.Host == s.Name {
			use := cluster.Resources{cluster.Memory: gibibyte}
			if g.cores >= 0 {
				use[cluster.CPU] = g.cores
			}
			report.VMs, report.VMUse = append(report.VMs, g.VM), append(report.VMUse, use)
		}
	}
	return report
}

func (r *rack) land() {
	for _, name := range slices.Sorted(maps.Keys(r.flights)) {
		if f := r.flights[name]; !r.now.Before(f.ends) {
			if delete(r.flights, name); f.arrives {
				r.guest(name).Host = f.To
			}
			if !r.mute {
				r.due = append(r.due, cluster.Moved{Move: f.Move, Result: f.answer, Detail: "the hypervisor says so"})
			}
		}
	}
}

func (r *rack) step() {
	events := r.due
	r.due = nil
	orders, changes := r.Step(r.now, events...), r.Changes()
	for _, host := range changes.Hosts {
		r.hosts[host.Name] = host
	}
	if r.actions = append(r.actions, changes.Actions...); changes.Consolidation != nil {
		r.record = changes.Consolidation
	}
	for _, order := range orders {
		switch order := order.(type) {
		case cluster.Think:
			answer := order(context.Background())
			if r.beforeAnswer != nil {
				r.beforeAnswer()
			}
			r.due = append(r.due, answer)
		case cluster.Migrate:
			require.True(r, slices.ContainsFunc(r.record.Intents, func(intent control.Intent) bool { return intent.Move == order.Move }), "no intent was saved")
			r.migrate(order.Move)
		case cluster.Power:
			r.power(order)
		case control.Size:
			r.due = append(r.due, predictFromParams(order, nil))
		case cluster.Start:
			g := r.add(order.Attempt.String(), order.Host, 0, 1)
			g.Attempt, g.Kind, g.Demand = order.Attempt, order.Request.KindOrDefault(), order.Spec.Demand()
		}
	}
}

func (r *rack) migrate(move cluster.Move) {
	if r.deaf || r.flights[move.VM] != nil || r.guest(move.VM).Host != move.From {
		return
	}
	f := flight{takes: 10 * time.Second, arrives: true, answer: cluster.ResultDone}
	if r.outcome != nil {
		f = r.outcome(move)
	}
	f.Move, f.ends = move, r.now.Add(f.takes)
	r.flights[move.VM], r.moves = &f, append(r.moves, move)
	require.False(r, r.server(move.To).off, "%v goes to a host that is off", move)
	require.NotEmpty(r, move.Reason)
	require.LessOrEqual(r, r.memoryOn(move.To), r.server(move.To).Capacity[cluster.Memory], "%v overfills its target", move)
}

func (r *rack) memoryOn(host string) (bytes float64) {
	for _, g := range r.guests {
		if f := r.flights[g.Name]; g.Host == host || f != nil && f.To == host {
			bytes += g.Demand[cluster.Memory]
		}
	}
	return bytes
}

func (r *rack) power(order cluster.Power) {
	s := r.server(order.Host)
	require.NotEmpty(r, order.Reason)
	switch {
	case order.Action == cluster.PowerOff && !s.ignoresOff:
		require.Zero(r, r.memoryOn(s.Name), "%s is switched off while it is in use", s.Name)
		s.off, r.powers = true, append(r.powers, order)
	case order.Action == cluster.PowerOn && s.off && s.bootsAt.IsZero() && !s.ignoresOn:
		s.bootsAt, r.powers = r.now.Add(20*time.Second), append(r.powers, order)
	}
	r.due = append(r.due, cluster.Powered{Host: order.Host, Action: order.Action, Result: cluster.ResultDone})
}

// twoLight has one guest on b that would fit beside the larger one on a.
func twoLight(t *testing.T, change ...func(*control.Settings)) *rack {
	r := trustedRack(t, optedIn(change...), "a", "b")
	r.add("db", "a", 16, 2)
	r.add("web", "b", 8, 1)
	return r
}
