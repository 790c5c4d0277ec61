package plan

import (
	"slices"
)

// breakCycles is for when every convoy waits for another. It follows who waits
// for whom, and sends one convoy of each cycle to a spare host.
func (s *sequencer) breakCycles() {
	convoyOf, awaited := map[int]*convoy{}, map[int]bool{}
	for _, c := range s.pending {
		for _, m := range c.moves {
			convoyOf[m.vm], awaited[m.to] = c, true
		}
	}
	// Hosts that are on come first, and none is used that a move waits for.
	spares := slices.DeleteFunc(slices.Clone(s.now.byUse), func(host int) bool { return awaited[host] })
	seen := map[*convoy]bool{}
	for _, c := range s.pending {
		var path []*convoy
		for ; c != nil && !seen[c]; c = s.blocker(c, convoyOf) {
			seen[c], path = true, append(path, c)
		}
		if start := slices.Index(path, c); start >= 0 {
			s.detourOneOf(path[start:], spares)
		}
	}
	if len(s.wave) == 0 {
		s.detourOneOf(s.pending, s.now.byUse)
	}
}

// blocker returns the convoy with the largest VM that is in the way of c, or nil.
func (s *sequencer) blocker(c *convoy, convoyOf map[int]*convoy) (blocker *convoy) {
	largest := -1.0
	for _, m := range c.moves {
		var inTheWay []int
		if r := s.clash(m); r >= 0 {
			rule := &s.now.rules[r]
			inTheWay = slices.DeleteFunc(slices.Clone(rule.members), func(vm int) bool { return rule.zone(s.now.hostOf[vm]) != rule.zone(m.to) })
		} else if !s.now.fits(m.vm, m.to) {
			inTheWay = s.now.vmsOn[m.to]
		}
		for _, vm := range inTheWay {
			if other, size := convoyOf[vm], s.now.size(s.now.least.row(vm)); other != nil && other != c && size > largest {
				blocker, largest = other, size
			}
		}
	}
	return blocker
}

// detourOneOf starts the first convoy that one of the spare hosts can hold for a while.
func (s *sequencer) detourOneOf(convoys []*convoy, spares []int) {
	var detour []move
	for _, c := range convoys {
		if c.detoured {
			continue
		}
		for _, spare := range spares {
			detour = detour[:0]
			for _, m := range c.moves {
				if spare != m.from && spare != m.to && s.now.fits(m.vm, spare) && s.now.suits(m.vm, spare) {
					detour = append(detour, move{m.vm, m.from, spare})
				}
			}
			if len(detour) == len(c.moves) && s.start(detour) {
				for i := range c.moves {
					c.moves[i].from = spare
				}
				c.detoured = true
				return
			}
		}
	}
}
