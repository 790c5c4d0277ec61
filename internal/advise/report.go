// Package advise turns a cluster's inventory and history into a [Report] for its operator.
//
// Wherever it must guess, it guesses toward a larger VM and a smaller saving.
package advise

import (
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

// Report is all that snug advise has to say.
type Report struct {
	// From and Until bound the history that was asked for.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	Hosts []Host    `json:"hosts"`
	VMs   []VM      `json:"vms"`

	Survival Survival `json:"survival"`
	// Plan keeps every VM at its present size. Verdict is how it fares against the history.
	Plan    plan.Plan   `json:"plan"`
	Verdict sim.Verdict `json:"verdict"`
	Saving  Saving      `json:"saving"`
	// Notes say what was assumed, and what could not be seen.
	Notes []string `json:"notes"`
}

// Host is a host now, and after the plan.
type Host struct {
	Name     string            `json:"name"`
	State    cluster.HostState `json:"state,omitempty"`
	Capacity cluster.Resources `json:"capacity"`
	Before   plan.HostLoad     `json:"before"`
	After    plan.HostLoad     `json:"after"`
	// Sleeps means that it could be powered off after the plan. Otherwise OnBecause says why not.
	Sleeps    bool   `json:"sleeps"`
	OnBecause string `json:"on_because,omitempty"`

	IdleWatts float64     `json:"idle_watts"`
	WattsFrom WattsSource `json:"watts_from,omitempty"`
}

// WattsSource says how far a figure in watts can be trusted.
type WattsSource string

// The sources of watts.
const (
	Measured WattsSource = "measured" // fitted to the host's own samples
	Stated   WattsSource = "stated"   // given by the operator
	Assumed  WattsSource = "assumed"  // guessed from the host's size
)

// VM is what one VM has, uses and should have.
type VM struct {
	Name          string            `json:"name"`
	Host          string            `json:"host"`
	Kind          cluster.Kind      `json:"kind,omitempty"`
	Size          cluster.Resources `json:"size"`
	PinnedBecause string            `json:"pinned_because,omitempty"`

	// History is how much time its samples cover. If that is Thin, it is never called oversized.
	History cluster.Seconds `json:"history_s"`
	Thin    bool            `json:"thin"`
	PeakCPU cluster.Maybe   `json:"peak_cpu"`
	// PeakMemoryBytes is its need, and PeakFootprintBytes includes page cache.
	PeakMemoryBytes    cluster.Maybe `json:"peak_memory_bytes"`
	PeakFootprintBytes cluster.Maybe `json:"peak_footprint_bytes"`

	// Changes has at most one entry for each dimension.
	Changes []Change `json:"changes,omitempty"`
}

// Change is a suggested size in one dimension.
type Change struct {
	Dimension string  `json:"dimension"`
	Finding   Finding `json:"finding"`
	Size      float64 `json:"size"`
	Suggested float64 `json:"suggested"`
	Reason    string  `json:"reason"`
}

// Finding is what is wrong with a size.
type Finding string

// The findings.
const (
	Oversized Finding = "oversized"
	Starved   Finding = "starved"
)

// Survival says what the loss of any one host would do to the cluster as it is.
type Survival struct {
	// Survives means that the quorum holds, and that every VM which another host can boot finds room.
	Survives bool `json:"survives"`
	// Losses are the hosts whose loss would leave something down.
	Losses []Loss `json:"losses,omitempty"`
}

// Loss is what stays down once a host is lost.
type Loss struct {
	Host         string `json:"host"`
	BreaksQuorum bool   `json:"breaks_quorum,omitempty"`
	// NoRoom are the VMs that no other host would take.
	NoRoom []string `json:"no_room,omitempty"`
	// Tied are those that cannot boot elsewhere, as with a local disk or a device.
	Tied []string `json:"tied,omitempty"`
}

// Saving is what powering off the hosts that could sleep would save, if the operator allowed it.
type Saving struct {
	Hosts []string `json:"hosts"`
	Watts float64  `json:"watts"`
	// WattsFrom is the least trusted source among those hosts.
	WattsFrom    WattsSource `json:"watts_from,omitempty"`
	KWhPerYear   float64     `json:"kwh_per_year"`
	PricePerKWh  float64     `json:"price_per_kwh"`
	MoneyPerYear float64     `json:"money_per_year"`
}
