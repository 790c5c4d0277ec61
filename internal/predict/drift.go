package predict

import "math"

const (
	// Drift is read from three spells of recent runs, of at least and at most so many each.
	leastSpellRuns = 12
	mostSpellRuns  = 40
	// clearRise, over the root of a spell's runs, is about two standard errors of a rise, in mean deviations.
	clearRise = 4
	// driftAheadRuns is how far a drift is carried on, for tasks that start before those ahead of them have ended.
	driftAheadRuns = 24
)

// drift returns what a steady rise in the residuals will add to the next runs. The median must have
// risen clearly from each spell to the next, which neither noise nor a single step brings about.
func (e *estimator) drift() float64 {
	var medians [3]float64
	recent := make(scenarios, 0, len(medians)*mostSpellRuns) // newest first
	for i := len(e.precedents) - 1; i >= 0 && len(recent) < cap(recent); i-- {
		if p := &e.precedents[i]; !p.killed {
			recent = append(recent, scenario{value: p.residual})
		}
	}
	runs, noise := len(recent)/len(medians), 0.0
	if runs < leastSpellRuns {
		return 0
	}
	for i := range medians {
		spell := recent[i*runs:][:runs]
		for j := range spell {
			spell[j].weight = 1 / float64(runs)
		}
		medians[i] = spell.quantile(0.5)
		deviation, _ := spell.spread(medians[i])
		noise = max(noise, deviation)
	}
	rise := min(medians[0]-medians[1], medians[1]-medians[2])
	if rise <= clearRise*noise/math.Sqrt(float64(runs)) {
		return 0
	}
	return rise * driftAheadRuns / float64(runs)
}
