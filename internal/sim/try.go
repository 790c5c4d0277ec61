package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// Recent is what one VM used lately: for each dimension, amounts at even
// intervals, the latest last. The series of all VMs end at the same moment.
type Recent map[string][]float64

// Trial is a plan, and what it is to be played against.
type Trial struct {
	// Cluster is the state before the plan. It needs only the hosts concerned, with all their VMs.
	Cluster *cluster.Cluster
	// Usage is by VM. Where a VM, a dimension or an early sample is missing, the demand stands in.
	Usage map[string]Recent
	Steps cluster.Steps
	// Placements gives the host of each new VM. They start after the last wave.
	Placements map[string]string

	// Overload is the share of the samples in which a host may be short of CPU
	// or network. No host may ever be short of anything else.
	Overload float64
	// Horizon is the time in which the watts saved must repay MoveJoules for each move.
	// Leave it 0 for a plan that is not about energy, such as one that mends a rule.
	// A plan that drains a host or relieves an overloaded one need never repay.
	Horizon    cluster.Seconds
	MoveJoules float64
}

// Verdict is the outcome of a [Trial].
type Verdict struct {
	Accepted bool   `json:"accepted"`
	Reason   string `json:"reason,omitempty"`
	// Overloads has the first shortage of each host that the plan would overload.
	Overloads []Overload `json:"overloads,omitempty"`
	// WattsBefore and WattsAfter are means over the samples.
	WattsBefore float64 `json:"watts_before"`
	WattsAfter  float64 `json:"watts_after"`
}

// Overload is a shortage on one host beyond what is accepted.
type Overload struct {
	Host      string `json:"host"`
	Dimension string `json:"dimension"`
	// Wave counts from 1. It is 0 for the start of the new VMs.
	Wave int `json:"wave,omitempty"`
	// The host is short in Short of the Samples, and asked for Peak at worst.
	Short    int     `json:"short"`
	Samples  int     `json:"samples"`
	Peak     float64 `json:"peak"`
	Capacity float64 `json:"capacity"`
}

func (o Overload) String() string {
	when := "once the new VMs start"
	if o.Wave > 0 {
		when = fmt.Sprintf("in wave %d", o.Wave)
	}
	text := fmt.Sprintf("host %s would be short of %s %s: it has %s and would be asked for %s", o.Host, o.Dimension, when,
		cluster.FormatAmount(o.Dimension, o.Capacity), cluster.FormatAmount(o.Dimension, o.Peak))
	if o.Samples > 1 {
		text += fmt.Sprintf(" (short in %d of the last %d samples)", o.Short, o.Samples)
	}
	return text
}

// Try plays a plan wave by wave against the VMs' recent usage. It judges a host
// only by the dimensions that the plan adds to, so a plan is not blamed for an overload that it found.
func Try(trial Trial) Verdict {
	stage := newStage(&trial)
	verdict := Verdict{WattsBefore: stage.watts()}
	if err := stage.play(&verdict); err != nil {
		verdict.Reason = err.Error()
	}
	verdict.Accepted = verdict.Reason == ""
	return verdict
}

func (s *stage) play(verdict *Verdict) error {
	moves, needed := 0, false
	for _, wave := range s.Steps {
		moves += len(wave)
		needed = needed || slices.ContainsFunc(wave, func(move cluster.Move) bool { return s.needsRelief(move.From) })
	}
	for i, wave := range s.Steps {
		if err := s.playWave(wave, i+1); err != nil {
			return err
		}
	}
	saved := verdict.WattsBefore - s.watts()
	var starts []cluster.Move
	for _, name := range slices.Sorted(maps.Keys(s.Placements)) {
		if at, known := s.where[name]; !known || at == "" {
			starts = append(starts, cluster.Move{VM: name, To: s.Placements[name]})
		}
	}
	if err := s.playWave(starts, 0); err != nil {
		return err
	}
	verdict.WattsAfter, verdict.Overloads = s.watts(), s.overloads
	if len(s.overloads) > 0 {
		return errors.New(s.overloads[0].String())
	}
	cost, gain := float64(moves)*s.MoveJoules, saved*float64(s.Horizon)
	if moves > 0 && s.Horizon > 0 && !needed && gain <= cost {
		return fmt.Errorf("the moves would not be repaid within %s: they cost %.1f Wh and save %.1f Wh",
			s.Horizon.Duration(), cost/secondsPerHour, gain/secondsPerHour)
	}
	return nil
}

// playWave holds a VM's memory at both ends, and its CPU where it is going.
func (s *stage) playWave(wave []cluster.Move, number int) error {
	for _, move := range wave {
		vm, from, to := s.vms[move.VM], s.hosts[move.From], s.hosts[move.To]
		switch {
		case vm == nil:
			return fmt.Errorf("there is no VM %q", move.VM)
		case to == nil:
			return fmt.Errorf("there is no host %q", move.To)
		case s.where[move.VM] != move.From:
			return fmt.Errorf("VM %s is not on host %s", move.VM, move.From)
		case to.State == cluster.HostLost:
			return fmt.Errorf("host %s is lost", move.To)
		}
		s.where[move.VM] = move.To
		to.vms++
		s.add(to, vm, 1, anyDimension)
		s.add(from, vm, -1, elastic)
	}
	for _, move := range wave {
		s.check(s.hosts[move.To], s.vms[move.VM], number)
	}
	for _, move := range wave {
		if from := s.hosts[move.From]; from != nil {
			from.vms--
			s.add(from, s.vms[move.VM], -1, rigid)
		}
	}
	return nil
}
