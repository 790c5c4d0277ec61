package control_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func TestAWakeTestFails(t *testing.T) {
	r := newRack(t, optedIn(func(s *control.Settings) { s.Consolidation.Home = []string{"home"} }), "busy", "home", "stubborn", "dead")
	r.add("web", "busy", 4, 1)
	r.server("stubborn").ignoresOff, r.server("dead").ignoresOn = true, true
	r.pass(5 * time.Second)
	require.ErrorContains(t, r.TestWake(r.now, "busy", "ada"), "it holds web")
	require.ErrorContains(t, r.TestWake(r.now, "home", "ada"), "the placer runs on it")
	require.NoError(t, r.TestWake(r.now, "stubborn", "ada"))
	require.NoError(t, r.TestWake(r.now, "dead", "ada"))
	r.pass(10 * time.Second)
	r.restart()
	r.pass(10 * time.Minute)
	require.Equal(t, control.WakeTestFailed, r.status("stubborn").Policy.WakeTest)
	require.Equal(t, cluster.HostUp, r.status("stubborn").State)
	require.Equal(t, control.WakeTestFailed, r.status("dead").Policy.WakeTest)
	require.Equal(t, cluster.HostLost, r.status("dead").State)
	require.Zero(t, r.Consolidation().Saved)
}

func TestHostsThatAreNeededStayOn(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*rack)
		on     int
	}{
		"none":                                   {func(*rack) {}, 1},
		"storage":                                {func(r *rack) { r.server("e").AlwaysOn, r.server("d").AlwaysOn = true, true }, 2},
		"listed":                                 {func(r *rack) { r.settings.Consolidation.KeepOn = []string{"[ab]"} }, 2},
		"placer":                                 {func(r *rack) { r.settings.Consolidation.Home, r.guests[0].Pinned = []string{"c"}, true }, 2},
		"partial":                                {func(r *rack) { r.server("c").partial = true }, 2},
		"drained":                                {func(r *rack) { require.NoError(r, r.Drain(r.now, "c", true, "ada")) }, 2},
		"in maintenance":                         {func(r *rack) { r.server("c").State = cluster.HostDrain }, 2},
		"spare":                                  {func(r *rack) { r.settings.Limits.SpareHosts = 1 }, 2},
		"spare for a guest that is not opted in": {func(r *rack) { r.settings.Limits.SpareHosts, r.settings.Consolidation.OptIn = 1, nil }, 2},
		"quorum": {func(r *rack) {
			for _, s := range r.servers {
				s.Votes = 1
			}
		}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			r := trustedRack(t, optedIn(), "a", "b", "c", "d", "e")
			r.add("web", "a", 4, 1)
			test.change(r)
			r.step()
			r.restart()
			r.pass(3 * time.Hour)
			require.Len(t, r.running(), test.on)
			require.Len(t, r.powers, 5-test.on, "hosts were switched back and forth")
		})
	}
}

func TestLosingAVoteWakesAHost(t *testing.T) {
	r := trustedRack(t, optedIn(), "a", "b", "c", "d", "e")
	for _, s := range r.servers {
		s.Votes = 1
	}
	r.pass(time.Hour)
	require.Equal(t, []string{"a", "b", "c", "d"}, r.running())
	r.server("a").off = true
	r.pass(3 * time.Minute)
	require.Equal(t, []string{"b", "c", "d", "e"}, r.running())
}

func TestAWaitingTaskWakesAHostWithinTheMinimumTimes(t *testing.T) {
	r := twoLight(t, func(s *control.Settings) {
		s.Consolidation.MinOn, s.Consolidation.MinOff = new(cluster.Seconds(3600)), new(cluster.Seconds(600))
	})
	r.pass(55 * time.Minute)
	require.Empty(t, r.powers)
	r.until(func() bool { return r.server("b").off })
	require.NoError(t, r.Submit(r.now, "ada", []string{"1"}, []cluster.Request{job("large", 12, 50, 60)}))
	r.pass(10 * time.Minute)
	require.True(t, r.server("b").off)
	r.pass(2 * time.Minute)
	require.Equal(t, "b", r.guest("snug-1-1").Host)
	require.Contains(t, r.logged("power on"), "b: task 1 is waiting for room")
}

func TestRisingLoadWakesAHostBeforeItIsNeeded(t *testing.T) {
	r := trustedRack(t, optedIn(func(s *control.Settings) { s.Consolidation.Boot = 300 }), "a", "b")
	for i := range 4 {
		r.add(fmt.Sprint("web", i), "a", 4, 0.5)
	}
	r.pass(time.Hour)
	require.Equal(t, []string{"a"}, r.running())
	for r.server("b").off {
		for _, g := range r.guests {
			g.cores += 0.15
		}
		r.pass(time.Minute)
	}
	require.Less(t, 4*r.guests[0].cores, 16.0)
	require.Contains(t, r.logged("power on"), "b: the load is rising")
}

func TestAnOperatorGetsAHostBack(t *testing.T) {
	for name, ask := range map[string]func(*rack){
		"wake":    func(r *rack) { require.NoError(r, r.Wake(r.now, "b", "ada")) },
		"forbid":  func(r *rack) { require.NoError(r, r.AllowPower(r.now, "b", false, "ada")) },
		"by hand": func(r *rack) { r.server("b").off = false },
	} {
		t.Run(name, func(t *testing.T) {
			r := twoLight(t)
			r.pass(time.Hour)
			ask(r)
			r.pass(40 * time.Second)
			require.Equal(t, cluster.HostUp, r.status("b").State)
		})
	}
}

func TestBadConsolidationSettingsAreRefused(t *testing.T) {
	for cause, settings := range map[string]control.Consolidation{
		"level": {Level: "auto"}, "overload": {Overload: new(5.0)}, "negative": {Interval: -1}, "pattern": {OptIn: []string{"web-["}},
	} {
		require.ErrorContains(t, (&control.Settings{Consolidation: settings}).Validate(), cause)
	}
}

func TestAHostThatDoesNotWakeGetsNoWork(t *testing.T) {
	r := twoLight(t)
	r.until(func() bool { return r.server("b").off })
	r.server("b").ignoresOn = true
	require.NoError(t, r.Submit(r.now, "ada", []string{"1"}, []cluster.Request{job("large", 12, 50, 60)}))
	r.pass(time.Hour)
	require.Equal(t, cluster.HostLost, r.status("b").State)
	require.Empty(t, r.status("b").Allocated)
	require.Len(t, r.logged("power on failed"), 1)
	task, _ := r.Task("1")
	require.Zero(t, task.Attempts)
}

func TestAVMMayArriveBeforeAnyHost(t *testing.T) {
	c := control.New(control.Settings{Consolidation: control.Consolidation{Simulation: &control.Simulation{}}})
	now, size := time.Unix(1.8e9, 0), cluster.Resources{cluster.CPU: 1}
	var places []cluster.Place
	for _, event := range []cluster.Event{
		cluster.Arrived{VM: cluster.VM{Name: "early", Demand: size}},
		cluster.Report{Monitor: "a", Host: cluster.Host{Name: "a", Capacity: size}},
	} {
		for events := []cluster.Event{event}; len(events) > 0; events = events[1:] {
			for _, order := range c.Step(now, events[0]) {
				switch order := order.(type) {
				case cluster.Think:
					events = append(events, order(t.Context()))
				case cluster.Place:
					places = append(places, order)
				}
			}
		}
	}
	require.Equal(t, []cluster.Place{{VM: "early", Host: "a"}}, places)
}
