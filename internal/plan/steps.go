package plan

import (
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// move is a [cluster.Move] by index.
type move struct{ vm, from, to int }

// convoy is moves that must share a wave, because their VMs leave a zone in which a rule holds them together.
type convoy struct {
	moves    []move
	detoured bool
	done     bool
}

// sequencer orders the moves from the cluster as it stands to a goal.
type sequencer struct {
	now     *Packing
	pending []*convoy
	waves   [][]move
	wave    []move
	busy    map[int]int // how many moves of this wave each host takes part in
	made    int
}

// Steps orders the moves that lead from the cluster as it stands to this
// packing. No wave overloads a target or newly breaks a rule. A move that no
// order allows is left out, so the VMs end up as in reached, where those that
// are new have no host yet. The moves carry no reasons.
func (p *Packing) Steps() (steps cluster.Steps, reached *Packing) {
	waves, reached := p.sequence()
	return p.steps(waves, func(move) string { return "" }), reached
}

func (p *problem) steps(waves [][]move, reason func(move) string) cluster.Steps {
	steps := make(cluster.Steps, len(waves))
	for i, wave := range waves {
		for _, m := range wave {
			steps[i] = append(steps[i], cluster.Move{VM: p.vms[m.vm].Name, From: p.hosts[m.from].Name, To: p.hosts[m.to].Name, Reason: reason(m)})
		}
	}
	return steps
}

func (p *Packing) sequence() (waves [][]move, reached *Packing) {
	s := sequencer{now: p.packing(p.origin, p.Z), pending: p.convoys(), busy: map[int]int{}}
	for len(s.pending) > 0 {
		for _, c := range s.pending {
			c.done = s.start(c.moves)
		}
		if len(s.wave) == 0 {
			s.breakCycles()
		}
		if len(s.wave) == 0 {
			break
		}
		s.finishWave()
		s.pending = slices.DeleteFunc(s.pending, func(c *convoy) bool { return c.done })
	}
	return s.waves, s.now
}

func (p *Packing) convoys() (convoys []*convoy) {
	joined, followed := map[int]bool{}, map[ruleZone]bool{}
	for first, host := range p.hostOf {
		if !p.isMove(first, host) || joined[first] {
			continue
		}
		moves := []move{{first, p.origin[first], host}}
		joined[first] = true
		for i := 0; i < len(moves); i++ {
			for _, r := range p.rulesOf[moves[i].vm] {
				left := p.ruleZone(r, moves[i].from)
				if !p.rules[r].together || left == p.ruleZone(r, moves[i].to) || followed[left] {
					continue
				}
				followed[left] = true
				for _, mate := range p.rules[r].members {
					if !joined[mate] && p.isMove(mate, p.hostOf[mate]) && p.ruleZone(r, p.origin[mate]) == left {
						moves, joined[mate] = append(moves, move{mate, p.origin[mate], p.hostOf[mate]}), true
					}
				}
			}
		}
		convoys = append(convoys, &convoy{moves: moves})
	}
	return convoys
}

// start adds all the moves to the wave, or none. Until the wave ends, their VMs count at both ends.
func (s *sequencer) start(moves []move) bool {
	if s.made+len(moves) > s.now.budget || !s.hasSlots(moves) || s.splits(moves) {
		return false
	}
	for i, m := range moves {
		if !s.now.fits(m.vm, m.to) || s.clash(m) >= 0 {
			for _, undone := range moves[:i] {
				s.now.count(undone.vm, undone.to, -1)
			}
			return false
		}
		s.now.count(m.vm, m.to, 1)
	}
	for _, m := range moves {
		s.busy[m.from]++
		s.busy[m.to]++
	}
	s.wave, s.made = append(s.wave, moves...), s.made+len(moves)
	return true
}

// hasSlots applies the limit of moves per host. A convoy that alone passes it runs when its hosts do nothing else.
func (s *sequencer) hasSlots(moves []move) bool {
	limit := s.now.limits.MovesPerHost
	full := func(host int) bool { return s.busy[host] > 0 && s.busy[host]+len(moves) > limit }
	return limit <= 0 || !slices.ContainsFunc(moves, func(m move) bool { return full(m.from) || full(m.to) })
}

// clash returns a rule that keeps the VM apart from one that is now at its target, or -1.
func (s *sequencer) clash(m move) int {
	for _, r := range s.now.rulesOf[m.vm] {
		if !s.now.rules[r].together && s.now.breaks(r, m.vm, m.to) {
			return r
		}
	}
	return -1
}

// splits reports whether the moves would part VMs that are now together as a rule asks.
func (s *sequencer) splits(moves []move) bool {
	var arriving map[ruleZone]int
	for _, m := range moves {
		for _, r := range s.now.rulesOf[m.vm] {
			if zone := s.now.ruleZone(r, m.to); s.now.rules[r].together && zone != s.now.ruleZone(r, m.from) && !s.now.breaks(r, m.vm, m.from) {
				if arriving == nil {
					arriving = map[ruleZone]int{}
				}
				arriving[zone]++
			}
		}
	}
	for zone, count := range arriving {
		if count < s.now.membersPlaced[zone.rule] {
			return true
		}
	}
	return false
}

func (s *sequencer) finishWave() {
	for _, m := range s.wave {
		s.now.count(m.vm, m.to, -1)
		s.now.Put(m.vm, m.to)
	}
	s.waves, s.wave = append(s.waves, s.wave), nil
	clear(s.busy)
}
