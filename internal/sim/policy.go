package sim

import "github.com/snugvm/snug/internal/cluster"

// Policy is the scenario's choice of controller.
type Policy struct {
	Name string `json:"name"`
	// Overload is the accepted share of switched-on host time in which demand exceeds capacity.
	Overload cluster.Maybe
	// Arrivals says what is planned when a VM arrives: new, retry or replan.
	Arrivals string
	// Algorithm names the planner's heuristic.
	Algorithm string `json:"algorithm"`
	// Payback is the time in which the watts saved must repay the moves.
	Payback      cluster.Seconds `json:"payback"`
	MovesPerHour *int            `json:"moves_per_hour"`
	// Line is where the scenario's file chooses it.
	Line int
}
