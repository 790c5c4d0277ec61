package control

import (
	"maps"
	"math"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/knapsack"
)

// room is a host's capacity and load as vectors over books.dimensions.
type room struct {
	usable []float64
	used   []float64
	// ceiling is the most that a task could ever have: usable, less the VMs that snug did not start.
	ceiling []float64
	fresh   bool
}

func (r *room) forget() { r.fresh = false }

// roomOf returns the host's room, worked out again if anything has changed.
func (b *books) roomOf(h *host) *room {
	r := &h.room
	if r.fresh && len(r.usable) == len(b.dimensions) {
		return r
	}
	n := len(b.dimensions)
	numbers := make([]float64, 3*n)
	*r = room{usable: numbers[:n:n], used: numbers[n : 2*n : 2*n], ceiling: numbers[2*n:], fresh: true}
	for i, dimension := range b.dimensions {
		r.usable[i] = b.settings.Limits.Usable(&h.Host, dimension)
		r.ceiling[i] = r.usable[i]
		for _, vms := range [][]*vm{h.vms, h.incoming} {
			for _, v := range vms {
				r.used[i] += v.Demand[dimension]
				if v.Attempt.Task == "" {
					r.ceiling[i] = max(r.ceiling[i]-v.Demand[dimension], 0)
				}
			}
		}
		// A host that has lost some of a resource can still take tasks that need none of it.
		r.used[i] = min(r.used[i], r.usable[i])
	}
	return r
}

func fits(usable, used, demand []float64) bool {
	return knapsack.Fits(usable, knapsack.Load{Mean: used}, knapsack.Load{Mean: demand}, 0)
}

func (r *room) fits(demand []float64) bool { return fits(r.usable, r.used, demand) }

// fullness is the share in use of CPU or of memory, whichever is greater.
func (r *room) fullness() float64 {
	fullness := 0.0
	for _, i := range []int{cpuIndex, memoryIndex} {
		if r.usable[i] > 0 {
			fullness = max(fullness, r.used[i]/r.usable[i])
		}
	}
	return fullness
}

// track makes sure that dense vectors cover these dimensions.
func (b *books) track(dimensions ...string) {
	for _, dimension := range dimensions {
		if !slices.Contains(b.dimensions, dimension) {
			b.dimensions = append(b.dimensions, dimension)
		}
	}
}

// reach is the hosts that could run some tasks: of the right kind, with the right labels and devices.
type reach struct {
	kind     cluster.Kind
	image    string // of a guest
	requires map[string]string
	devices  []string
	lanes    int

	hosts     []*host
	types     []cluster.HostType
	roomiest  *host // the best that the last search for memory found
	described int   // books.described when the above were worked out

	// searched is how far the search for a host to reserve has come.
	searched    int
	reservation *reservation
	shortage    shortage
	// floor has the most memory that any of the hosts' catalogues asks for the image.
	floor cluster.Image
}

func newReach(request *cluster.Request) *reach {
	r := &reach{kind: request.KindOrDefault(), requires: request.Requires, described: -1}
	if r.kind == cluster.KindKVM || r.kind == cluster.KindLXC {
		r.image = request.Image
	}
	r.devices = cluster.Spec{}.With(request.Resources).Other.Dimensions()
	return r
}

func (r *reach) equal(other *reach) bool {
	return r.kind == other.kind && r.image == other.image && maps.Equal(r.requires, other.requires) && slices.Equal(r.devices, other.devices)
}

func (r *reach) includes(h *host) bool {
	for label, value := range r.requires {
		if h.Labels[label] != value {
			return false
		}
	}
	return r.startsOn(h)
}

func (r *reach) startsOn(h *host) bool {
	return h.Runs(r.kind) && (r.image == "" || len(h.Images) == 0 || h.Images[r.image].Kind == r.kind)
}

// welcomeOn is false for a process on a host that serves only some other user, and for a guest whose disk is elsewhere.
func (t *task) welcomeOn(h *host) bool {
	return h.serves(t.User, &t.Request) && (t.DiskOn == "" || t.DiskOn == h.Name)
}

func (h *host) serves(user string, request *cluster.Request) bool {
	return h.SoleUser == "" || h.SoleUser == user || request.KindOrDefault() != cluster.KindProcess
}

// survey brings a reach up to date with the hosts.
func (b *books) survey(r *reach) *reach {
	if r.described == b.described {
		return r
	}
	r.hosts, r.types, r.roomiest, r.floor, r.described = nil, nil, nil, cluster.Image{}, b.described
	for _, h := range b.hosts {
		if !r.includes(h) {
			continue
		}
		r.hosts = append(r.hosts, h)
		r.floor.LeastMemoryBytes = max(r.floor.LeastMemoryBytes, h.Images[r.image].LeastMemoryBytes)
		r.floor.DefaultMemoryBytes = max(r.floor.DefaultMemoryBytes, h.Images[r.image].DefaultMemoryBytes)
		if !slices.ContainsFunc(r.types, func(known cluster.HostType) bool { return known.Name == h.Type }) {
			r.types = append(r.types, cluster.HostType{Name: h.Type, Speed: h.Speed})
		}
	}
	return r
}

// lacks returns a requested dimension that the host has too little of even when empty, or "".
func (b *books) lacks(h *host, requested cluster.Resources) string {
	lacking := ""
	for dimension, amount := range requested {
		if amount > b.settings.Limits.Usable(&h.Host, dimension) && (lacking == "" || dimension < lacking) {
			lacking = dimension
		}
	}
	return lacking
}

// mostMemory returns the most that the task could be given on any host, within its user's quota.
// Hosts that are away count too: it is better to wait for one than to run at a size known to be too small.
func (b *books) mostMemory(t *task) float64 { return b.memoryWithin(t, math.Inf(1)) }

// memoryWithin is mostMemory, but no more than wanted, so that the first host with so much ends the search.
func (b *books) memoryWithin(t *task, wanted float64) float64 {
	r := b.survey(t.lane.reach)
	wanted = min(wanted, t.lane.user.quota(cluster.Memory))
	most := 0.0
	consider := func(h *host) {
		if ceiling := b.roomOf(h).ceiling[memoryIndex]; ceiling > most && b.lacks(h, t.Resources) == "" && t.welcomeOn(h) {
			most, r.roomiest = ceiling, h
		}
	}
	if r.roomiest != nil {
		consider(r.roomiest)
	}
	for i := 0; i < len(r.hosts) && most < wanted; i++ {
		consider(r.hosts[i])
	}
	if most == 0 {
		// No host is in sight, so nothing is known to be too much.
		return wanted
	}
	return min(most, wanted)
}
