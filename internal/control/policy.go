package control

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
)

// Level is how far the controller goes with a plan by itself.
type Level string

// The levels.
const (
	Advise    Level = "advise"    // show it, and move or switch off nothing
	Approve   Level = "approve"   // carry it out once an operator applies it
	Automatic Level = "automatic" // carry it out
)

// Consolidation says how VMs are moved and hosts powered. The zero value gives the defaults.
type Consolidation struct {
	// Level holds for the guests that snug created and those of OptIn. All others only get advice.
	Level Level `json:"level"`
	// OptIn are patterns of the names of other guests that snug may move.
	OptIn []string `json:"opt_in"`
	// Overload is the accepted share of switched-on host time in which demand exceeds capacity.
	Overload *float64 `json:"overload"`
	// Interval is the time between rounds.
	Interval cluster.Seconds `json:"interval"`
	// Payback is the time in which the watts saved must repay the moves.
	Payback      cluster.Seconds `json:"payback"`
	MovesPerHour *int            `json:"moves_per_hour"`

	// Boot is how long a host takes to start.
	Boot   cluster.Seconds  `json:"boot"`
	MinOn  *cluster.Seconds `json:"min_on"`
	MinOff *cluster.Seconds `json:"min_off"`
	// KeepOn are patterns of the names of hosts that are never switched off.
	KeepOn []string `json:"keep_on"`
	// Home are the names that the placer's own machine may have as a host.
	Home []string `json:"-"`

	// Simulation is nil in a real cluster.
	Simulation *Simulation `json:"-"`
}

// Simulation holds the choices that only a simulated cluster has. There every
// VM may move, every host may be switched off, and memory counts by its use.
type Simulation struct {
	Policy Policy
	// Arrivals says what is planned when a VM arrives.
	Arrivals  plan.Mode
	Algorithm plan.Algorithm
	Objective *cluster.Objective
	// Instant means that hosts switch themselves on and off as they are needed.
	Instant bool
}

// Policy names a way to consolidate.
type Policy string

// The policies: snug's own, and the baselines that it is compared with.
const (
	DefaultPolicy Policy = "default"
	TASC                 = Policy(plan.TASC)
	FFD                  = Policy(plan.FFD)
	ThresholdMMT  Policy = "thr-mmt"
	RegressionMMT Policy = "lr-mmt"
	NoMoves       Policy = "none"
)

// Policies lists every policy.
func Policies() []Policy {
	return []Policy{DefaultPolicy, TASC, FFD, ThresholdMMT, RegressionMMT, NoMoves}
}

func (c *Consolidation) validate() error {
	switch full := resolve(c); {
	case !slices.Contains([]Level{Advise, Approve, Automatic}, full.level):
		return fmt.Errorf("consolidation: the level must be advise, approve or automatic, but is %q", c.Level)
	case !(full.overload >= 0 && full.overload <= 1):
		return fmt.Errorf("consolidation: overload must be a share from 0 to 1, such as 0.01, but is %v", full.overload)
	case min(full.interval, full.boot) <= 0 || full.payback <= 0 || min(full.minOn, full.minOff) < 0 || full.movesPerHour < 0:
		return errors.New("consolidation: times and moves_per_hour cannot be negative")
	}
	for _, pattern := range slices.Concat(c.OptIn, c.KeepOn) {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("consolidation: %q is not a pattern, such as web-*", pattern)
		}
	}
	return nil
}

// terms is a [Consolidation] with its defaults filled in.
type terms struct {
	Simulation
	simulated                     bool
	level                         Level
	overload                      float64
	interval, boot, minOn, minOff time.Duration
	payback                       cluster.Seconds
	movesPerHour                  int
}

const unlimited = math.MaxInt

func resolve(c *Consolidation) terms {
	t := terms{
		level: cmp.Or(c.Level, Automatic), overload: valueOr(c.Overload, 0.01), payback: cmp.Or(c.Payback, 60*60),
		interval: cmp.Or(c.Interval, 5*60).Duration(), boot: cmp.Or(c.Boot, 5*60).Duration(),
		minOn: valueOr(c.MinOn, 60*60).Duration(), minOff: valueOr(c.MinOff, 5*60).Duration(),
		movesPerHour: valueOr(c.MovesPerHour, 60),
	}
	if c.Simulation != nil {
		t.Simulation, t.simulated, t.movesPerHour = *c.Simulation, true, valueOr(c.MovesPerHour, unlimited)
	}
	t.Policy, t.Arrivals = cmp.Or(t.Policy, DefaultPolicy), cmp.Or(t.Arrivals, plan.Retry)
	return t
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}
