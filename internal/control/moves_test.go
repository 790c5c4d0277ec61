package control_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func atLevel(level control.Level) func(*control.Settings) {
	return func(s *control.Settings) { s.Consolidation.Level = level }
}

func (r *rack) awaitPlan() *control.Plan {
	r.until(func() bool { plan := r.Consolidation().Plan; return plan != nil && plan.ID != "" })
	return r.Consolidation().Plan
}

func (r *rack) awaitMove() { r.until(func() bool { return len(r.Consolidation().Moving) > 0 }) }

func TestAHostIsEmptiedAndSwitchedOffAndThenNothingMoves(t *testing.T) {
	r := twoLight(t)
	r.pass(6 * time.Hour)
	require.Equal(t, []string{"web: from b to a: empties b, which saves 100 W once it is off"}, r.logged("move"))
	require.Equal(t, []string{"a"}, r.running())
	require.Len(t, r.powers, 1)
	require.Empty(t, r.logged("lost"))

	status := r.Consolidation()
	require.Equal(t, []string{"b"}, status.Off)
	require.InDelta(t, 0.50, status.Saved.KWh, 0.01)
	r.restart()
	require.Equal(t, status.Saved, r.Consolidation().Saved)
}

func TestAHostThatMayNotBeSwitchedOffIsNotEmptied(t *testing.T) {
	r := newRack(t, optedIn(), "a", "b")
	r.add("db", "a", 16, 2)
	r.add("web", "b", 8, 1)
	require.NoError(t, r.AllowPower(r.now, "b", true, "ada"))
	r.pass(time.Hour)
	require.Empty(t, r.moves)
	kept := r.Consolidation().Plan.KeptOn
	require.Contains(t, kept[0].Reason, "allow-power")
	require.Contains(t, kept[1].Reason, "wake test")
}

func TestOtherGuestsOnlyGetAdvice(t *testing.T) {
	for why, change := range map[string]func(*control.Settings){
		"opt_in":              func(s *control.Settings) { s.Consolidation.OptIn = []string{"other-*"} },
		"consolidation.level": atLevel(control.Advise),
	} {
		r := twoLight(t, change)
		r.pass(time.Hour)
		plan := r.awaitPlan()
		require.Equal(t, control.Advise, plan.Level)
		require.ErrorContains(t, r.Apply(r.now, plan.ID, "ada"), why)
		require.Empty(t, r.moves)
		require.Empty(t, r.powers)
	}
}

func TestAPlanWaitsForApproval(t *testing.T) {
	r := twoLight(t, atLevel(control.Approve))
	r.pass(10 * time.Minute)
	plan := r.awaitPlan()
	require.True(t, plan.Verdict.Accepted)
	require.InDelta(t, 100, plan.Verdict.WattsBefore-plan.Verdict.WattsAfter, 1e-9)
	require.Equal(t, []int{1, 2, 1, 0}, []int{plan.Hosts[0].Before.VMs, plan.Hosts[0].After.VMs, plan.Hosts[1].Before.VMs, plan.Hosts[1].After.VMs})
	r.pass(10 * time.Minute)
	require.Empty(t, r.moves)

	require.ErrorContains(t, r.Apply(r.now, "0", "ada"), "stale")
	require.NoError(t, r.Apply(r.now, plan.ID, "ada"))
	require.ErrorContains(t, r.Apply(r.now, plan.ID, "ada"), "stale")
	r.pass(time.Minute)
	require.Equal(t, plan.Steps[0], r.moves)
}

func TestAStalePlanIsRefused(t *testing.T) {
	for why, change := range map[string]func(*rack){
		"it is now on a":        func(r *rack) { r.guest("web").Host = "a" },
		"it is gone":            func(r *rack) { r.guest("web").UUID = "another" },
		"enough free memory":    func(r *rack) { r.add("big", "a", 44, 1) },
		"locked for a backup":   func(r *rack) { r.guest("web").Pinned, r.guest("web").PinnedBecause = true, "locked for a backup" },
		"cannot see everything": func(r *rack) { r.server("a").partial = true },
	} {
		t.Run(why, func(t *testing.T) {
			r := twoLight(t, atLevel(control.Approve))
			plan := r.awaitPlan()
			change(r)
			r.pass(10 * time.Second)
			err := r.Apply(r.now, plan.ID, "ada")
			require.ErrorContains(t, err, "stale")
			if why != "it is now on a" { // the books may have dropped it and taken it up again
				require.ErrorContains(t, err, why)
			}
		})
	}
}

func TestTheSimulatorKeepsApartGuestsThatPeakTogether(t *testing.T) {
	for lag, moves := range []int{0, 1} {
		r := trustedRack(t, optedIn(), "a", "b")
		r.Pause(r.now, true, "ada")
		one, two := r.add("one", "a", 4, 1), r.add("two", "b", 4, 1)
		one.Demand[cluster.CPU], two.Demand[cluster.CPU] = 12, 12
		for minute := range 120 {
			one.cores, two.cores = 1, 1
			if minute%10 == 0 {
				one.cores = 12
			}
			if minute%10 == 5*lag {
				two.cores = 12
			}
			r.pass(time.Minute)
			r.Pause(r.now, minute < 60, "ada")
		}
		require.Len(t, r.moves, moves)
	}
}

func TestAMoveIsCheckedAgainWhenItsThinkComesBack(t *testing.T) {
	r := twoLight(t)
	r.Pause(r.now, true, "ada")
	r.awaitPlan()
	r.Pause(r.now, false, "ada")
	r.beforeAnswer = func() {
		r.add("big", "a", 44, 1)
		r.due, r.beforeAnswer = append(r.due, r.report(r.server("a"))), nil
	}
	r.pass(2 * time.Minute)
	require.Equal(t, []string{"web: to a: a no longer has enough free memory"}, r.logged("drop move"))
	require.Empty(t, r.moves)
}

func TestMemoryCountsAtItsSizeAndAnUnmeasuredGuestAtItsCores(t *testing.T) {
	for _, guests := range [][2]float64{{40, 1}, {8, -1}} {
		r := trustedRack(t, optedIn(), "a", "b")
		r.add("one", "a", guests[0], guests[1])
		r.add("two", "b", guests[0], guests[1])
		r.add("three", "b", 1, guests[1])
		r.pass(time.Hour)
		require.Empty(t, r.moves)
	}
}

func TestAnOverloadIsRelievedWithoutBouncing(t *testing.T) {
	r := newRack(t, optedIn(), "a", "b")
	for i := range 6 {
		r.add(fmt.Sprint("web", i), "a", 4, 1.5)
	}
	r.pass(time.Hour)
	require.Empty(t, r.moves)
	r.guest("web2").cores = 8
	r.guest("web3").cores = 3
	r.pass(3 * time.Hour)
	require.LessOrEqual(t, len(r.moves), 2)
	require.Equal(t, "relieves a, which is likely to be short of cpu", r.moves[0].Reason)
}

func TestABrokenRuleIsMended(t *testing.T) {
	r := trustedRack(t, optedIn(func(s *control.Settings) { s.Rules = []cluster.Rule{{Apart: []string{"one", "two", "absent"}}} }), "a", "b")
	r.add("one", "a", 4, 1)
	r.add("two", "a", 4, 1)
	r.pass(time.Hour)
	require.Len(t, r.moves, 1)
	require.NotEqual(t, r.guest("one").Host, r.guest("two").Host)
}

func TestAGuestThatCannotMoveIsFixedLoad(t *testing.T) {
	for name, fix := range map[string]func(*guest){
		"passthrough": func(g *guest) { g.Pinned = true },
		"process":     func(g *guest) { g.Kind = cluster.KindProcess },
		"router":      func(g *guest) { g.Kind = cluster.KindRouter },
		"cpu":         func(g *guest) { g.Needs = []string{"cpu:avx512"} },
	} {
		t.Run(name, func(t *testing.T) {
			r := twoLight(t)
			fix(r.guest("web"))
			r.pass(time.Hour)
			require.Equal(t, []string{"b"}, r.running())
			require.Len(t, r.moves, 1)
		})
	}
}

func TestADrainNamesTheGuestThatBlocksIt(t *testing.T) {
	r := newRack(t, optedIn(func(s *control.Settings) { s.Consolidation.MovesPerHour = new(0) }), "a", "b")
	r.add("web", "a", 4, 1)
	r.add("gpu", "a", 4, 1).Pinned = true
	r.guest("gpu").PinnedBecause = "it has a PCI device"
	r.pass(time.Minute)
	require.NoError(t, r.Drain(r.now, "a", true, "ada"))
	r.pass(20 * time.Second)
	require.Equal(t, "b", r.guest("web").Host)
	r.pass(time.Hour)
	require.Equal(t, []string{"a: the drain is blocked by gpu: it has a PCI device"}, r.logged("blocked"))
}

func TestSnugsOwnGuestsMoveWithoutOptingInButNotIntoReservedRoom(t *testing.T) {
	r := newRack(t, control.Settings{}, "a", "b")
	guest := job("guest", 1, 4, 0)
	guest.Kind, guest.Command = cluster.KindKVM, nil
	require.NoError(t, r.Submit(r.now, "ada", []string{"1"}, []cluster.Request{guest}))
	r.pass(time.Minute)
	require.Equal(t, "a", r.guests[0].Host)
	require.NoError(t, r.Drain(r.now, "a", true, "ada"))
	require.NoError(t, r.Submit(r.now, "ada", []string{"2", "3"}, jobs("large", 2, 4, 40, 3600)))
	r.pass(10 * time.Minute)
	require.Empty(t, r.moves)

	require.NoError(t, r.Cancel(r.now, "3", "ada"))
	r.pass(10 * time.Minute)
	require.Equal(t, "b", r.guests[0].Host)
}

func TestADrainKeepsGuestsTogether(t *testing.T) {
	r := newRack(t, optedIn(func(s *control.Settings) { s.Rules = []cluster.Rule{{Together: []string{"one", "two"}}} }), "a", "b")
	r.add("one", "a", 4, 1)
	r.add("two", "a", 4, 1)
	require.NoError(t, r.Drain(r.now, "a", true, "ada"))
	r.pass(5 * time.Minute)
	require.Len(t, r.status("b").VMs, 2)
}

func TestASlowMoveHoldsOnlyItsSlot(t *testing.T) {
	r := newRack(t, optedIn(), "a", "b")
	for i := range 6 {
		r.add(fmt.Sprint("web", i), "a", 4, 0.1)
	}
	r.outcome = func(cluster.Move) flight {
		require.Less(t, len(r.flights), 2)
		if len(r.moves) == 0 {
			return flight{takes: time.Hour, arrives: true, answer: cluster.ResultDone}
		}
		return flight{takes: 10 * time.Second, arrives: true, answer: cluster.ResultDone}
	}
	require.NoError(t, r.Drain(r.now, "a", true, "ada"))
	r.pass(5 * time.Minute)
	require.Len(t, r.status("b").VMs, 5)
	require.Len(t, r.Consolidation().Moving, 1)
}

func TestAMoveIsSettledByLooking(t *testing.T) {
	for _, answer := range []cluster.Result{cluster.ResultDone, cluster.ResultFailed, cluster.ResultUnknown} {
		for _, arrives := range []bool{true, false} {
			if answer == cluster.ResultFailed && arrives {
				continue
			}
			r := twoLight(t)
			r.guest("db").Pinned = true
			r.outcome = func(cluster.Move) flight { return flight{takes: 10 * time.Second, arrives: arrives, answer: answer} }
			r.awaitMove()
			r.pass(time.Minute)
			require.Empty(t, r.Consolidation().Moving)
			require.Equal(t, arrives, len(r.logged("moved")) == 1, answer)
			require.Equal(t, !arrives, len(r.logged("move failed")) == 1, answer)
			require.Equal(t, arrives, r.server("b").off, answer)
		}
	}
}

func TestAMoveOutlivesLostMessagesAndARestart(t *testing.T) {
	r := twoLight(t)
	r.deaf, r.mute = true, true
	r.awaitMove()
	r.restart()
	require.Equal(t, "a", r.status("b").VMs[0].MovingTo)
	r.deaf = false
	r.pass(2 * time.Minute)
	require.Len(t, r.moves, 1)
	require.Equal(t, []string{"web: it runs on a"}, r.logged("moved"))
	require.Empty(t, r.record.Intents)
}

func TestAFailingMoveBacksOffAndOthersGoOn(t *testing.T) {
	r := newRack(t, optedIn(), "a", "b")
	r.add("odd", "a", 4, 1)
	r.add("web", "a", 4, 1)
	r.outcome = func(move cluster.Move) flight {
		if move.VM == "odd" {
			return flight{answer: cluster.ResultFailed}
		}
		return flight{arrives: true, answer: cluster.ResultDone}
	}
	require.NoError(t, r.Drain(r.now, "a", true, "ada"))
	r.pass(3 * time.Hour)
	require.Equal(t, "b", r.guest("web").Host)
	require.Len(t, r.logged("move failed"), 7)
}

func TestTheBudgetAndThePauseSwitchHold(t *testing.T) {
	r := trustedRack(t, optedIn(func(s *control.Settings) { s.Consolidation.MovesPerHour = new(1) }), "a", "b", "c")
	for _, host := range r.running() {
		r.add("on-"+host, host, 4, 1)
	}
	r.Pause(r.now, true, "ada")
	r.pass(time.Minute)
	r.restart()
	r.pass(time.Hour)
	require.Empty(t, r.moves)

	r.Pause(r.now, false, "ada")
	r.pass(10 * time.Minute)
	r.restart()
	r.pass(45 * time.Minute)
	require.Len(t, r.moves, 1)
	r.pass(10 * time.Minute)
	require.Len(t, r.moves, 2)
}

// Whatever goes wrong, the rack's own checks hold, and in the end the books are right and nothing is left under way.
func TestConsolidationSurvivesFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"a", "b", "c", "d"}
		r := trustedRack(t, optedIn(), names...)
		for i := range rapid.IntRange(4, 12).Draw(t, "guests") {
			r.add(fmt.Sprint("vm", i), names[i%4], float64(rapid.IntRange(1, 21).Draw(t, "memory")), 1)
		}
		r.outcome = func(cluster.Move) flight {
			f := flight{takes: time.Duration(rapid.IntRange(0, 200).Draw(t, "takes")) * time.Second, arrives: rapid.Bool().Draw(t, "arrives"), answer: cluster.ResultUnknown}
			if rapid.Bool().Draw(t, "sure") {
				f.answer = map[bool]cluster.Result{true: cluster.ResultDone, false: cluster.ResultFailed}[f.arrives]
			}
			return f
		}
		for range 30 {
			switch rapid.IntRange(0, 7).Draw(t, "fault") {
			case 0:
				r.restart()
			case 1:
				r.deaf = !r.deaf
			case 2:
				r.mute = !r.mute
			case 3:
				require.NoError(t, r.Drain(r.now, rapid.SampledFrom(names).Draw(t, "host"), rapid.Bool().Draw(t, "drain"), "ada"))
			case 4, 5:
				rapid.SampledFrom(r.guests).Draw(t, "guest").cores = rapid.Float64Range(0, 8).Draw(t, "cores")
			}
			r.pass(40 * time.Second)
		}
		r.deaf, r.mute, r.outcome = false, false, nil
		r.Pause(r.now, true, "ada")
		r.pass(6 * time.Minute)
		require.Empty(t, r.record.Intents)
		for _, name := range names {
			status := r.status(name)
			require.InDelta(t, r.memoryOn(name), status.Allocated[cluster.Memory], 1)
			require.Equal(t, r.server(name).off, status.State == cluster.HostOff)
		}
	})
}
