package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Limits on one simulation.
const (
	MaxIntervals = 10_000_000 // of rounds, and of usage samples
	MinInterval  = 0.001
	MaxYears     = 100
	MaxDuration  = MaxYears * 365.25 * 24 * secondsPerHour
)

// maxWarnings is how many warnings a result keeps.
const maxWarnings = 20

// Controller decides where VMs run and which hosts are on. The Use and VMUse of
// a report are written over by later ones, so it must copy what it keeps of them.
type Controller interface {
	Step(now time.Time, events ...cluster.Event) []cluster.Order
}

// Options are ways to watch a simulation.
type Options struct {
	// Progress is told the share that is done, from time to time.
	Progress func(share float64)
	// Host and VM get a row for each interval in which a host is not off or a VM runs.
	Host func(HostRow)
	VM   func(VMRow)
}

type engine struct {
	Settings
	clock
	scenario   *Scenario
	controller Controller
	options    Options
	result     *Result

	dimensions []string
	elastic    []bool
	hosts      []*host
	hostNamed  map[string]*host
	vms        []vm
	vmNamed    map[string]*vm
	// begun is false while the VMs that the scenario starts with are put on hosts, which need not boot.
	begun bool
	// horizon is the time of the last thing that the scenario says will happen.
	horizon float64

	// sample is the number of the latest usage sample, taken at sampled. None varies after lastSample.
	sample, lastSample int
	sampled            float64
	sampler            *timer

	rounds             *timer
	round, quietRounds int
	// calm is how many rounds in a row may find nothing changed before they are spaced further apart.
	calm int
	// urgent means that the controller is to hear of the hosts that have changed now, and not with its next step.
	roundDue, urgent bool
	exchanges        int
	events           []cluster.Event
	unreported       []*host
	emptied          []*host

	taskState
	recorder
}

// Run plays a scenario against a controller. The names in it must exist, as those of a file that was read do.
func Run(ctx context.Context, scenario *Scenario, controller Controller, options Options) (*Result, error) {
	e, err := newEngine(scenario.withWorkload(), controller, options)
	if err != nil {
		return nil, err
	}
	end := float64(e.Duration)
	if end == 0 {
		end = math.Inf(1)
	}
	for instants := 0; ; instants++ {
		e.fireDue()
		e.begun = true
		if e.now >= end {
			break
		}
		if err := e.converse(ctx); err != nil {
			return nil, err
		}
		if err := e.dispatch(ctx); err != nil {
			return nil, err
		}
		e.switchOffEmpty()
		if e.Duration == 0 && e.tasksOver() {
			break
		}
		if next := min(e.timers[0].at, end); next > e.now {
			e.now, e.exchanges = next, 0
		}
		if err := e.checkLength(e.now, e.hostHistory != nil); err != nil {
			return nil, err
		}
		if instants%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return e.summarise(), nil
}

func newEngine(scenario *Scenario, controller Controller, options Options) (*engine, error) {
	hosts, vms := scenario.Cluster.Hosts, scenario.Cluster.VMs
	e := &engine{
		Settings: scenario.WithDefaults(), scenario: scenario, controller: controller, options: options,
		result:    &Result{Moves: []MoveRecord{}, Tasks: []TaskRecord{}},
		hostNamed: make(map[string]*host, len(hosts)),
		vms:       make([]vm, len(vms)),
		vmNamed:   make(map[string]*vm, len(vms)),
	}
	// A policy may be waiting for a host's minimum time to pass, or for its moves of the last hour to.
	e.calm = patience + int(min(max(e.Power.MinOn, e.Power.MinOff)/e.Interval, MaxIntervals)+secondsPerHour/max(e.Interval, 1))
	e.findDimensions()
	for i := range vms {
		v := &e.vms[i]
		v.VM, v.life = &vms[i], scenario.life(i)
		if !v.life.UsageFromStart {
			v.firstSample = int(v.life.Arrives/e.UsageInterval + tolerance)
		}
		e.vmNamed[v.Name] = v
	}
	if err := e.findHorizon(); err != nil {
		return nil, err
	}
	for _, described := range hosts {
		h := e.newHost(described)
		e.hosts, e.hostNamed[h.Name] = append(e.hosts, h), h
		e.changed(h)
		if h.State == cluster.HostLost {
			e.at(0, rankDepart, func() { e.fail(h, cluster.Seconds(math.MaxFloat32)) })
		}
	}
	if err := e.scheduleTasks(); err != nil {
		return nil, err
	}
	e.scheduleArrivals()
	e.scheduleScript()
	e.scheduleFailures()
	e.scheduleRecords()
	e.rounds = e.at(0, rankObserve, e.nextRound)
	if e.lastSample > 0 {
		e.sampler = e.at(float64(e.UsageInterval), rankSample, e.nextSample)
	}
	return e, nil
}

// findDimensions lists those that some VM asks for, CPU first.
func (e *engine) findDimensions() {
	asked := cluster.Resources{}
	for i := range e.scenario.Cluster.VMs {
		described := &e.scenario.Cluster.VMs[i]
		maps.Copy(asked, described.Demand)
		for _, demand := range described.DemandOn {
			maps.Copy(asked, demand)
		}
	}
	delete(asked, cluster.CPU)
	e.dimensions = slices.Insert(asked.Dimensions(), cpu, cluster.CPU)
	for _, dimension := range e.dimensions {
		e.elastic = append(e.elastic, elastic(dimension))
	}
}

// findHorizon also gives a scenario without tasks its default duration.
func (e *engine) findHorizon() error {
	var horizon cluster.Seconds
	for i := range e.vms {
		v := &e.vms[i]
		horizon = max(horizon, v.life.Arrives, v.life.Leaves)
		for _, usage := range v.life.Usage {
			e.lastSample = max(e.lastSample, v.firstSample+len(usage)-1)
		}
	}
	for _, action := range e.scenario.Script {
		horizon = max(horizon, action.At+e.Interval)
	}
	for i := range e.scenario.Tasks {
		horizon = max(horizon, e.scenario.Tasks[i].Arrives)
	}
	horizon = max(horizon, cluster.Seconds(e.lastSample)*e.UsageInterval)
	if len(e.scenario.Tasks) == 0 && e.Duration == 0 {
		if e.Duration = horizon; horizon == 0 {
			return errors.New("nothing happens over time: give simulation.duration, tasks, or VMs with usage")
		}
	}
	if e.Duration > 0 {
		horizon = e.Duration
	}
	e.horizon = float64(horizon)
	return e.checkLength(e.horizon, true)
}

// checkLength applies the limits. That on intervals does not matter where quiet ones are skipped.
func (e *engine) checkLength(seconds float64, everyInterval bool) error {
	switch {
	case seconds > MaxDuration:
		return fmt.Errorf("the simulation would last more than %d years", MaxYears)
	case everyInterval && seconds/float64(min(e.Interval, e.UsageInterval)) > MaxIntervals:
		return fmt.Errorf("%.0f s is more than %d intervals: shorten the simulation or lengthen its interval", seconds, MaxIntervals)
	}
	return nil
}

func (e *engine) warn(format string, args ...any) {
	if len(e.result.Warnings) < maxWarnings {
		e.result.Warnings = append(e.result.Warnings, fmt.Sprintf(format, args...))
	}
}
