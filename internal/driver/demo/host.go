package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const gibibyte = 1 << 30

// Host is a simulated host, and its own power switch.
type Host struct {
	cluster.Host
	off atomic.Bool
	vms []*vm // guarded by the driver's mutex
}

var hostTypes = []cluster.Host{
	{Type: "large", Capacity: cluster.Resources{cluster.CPU: 64, cluster.Memory: 256 * gibibyte}, Power: cluster.PowerTable{130, 290, 410}, Speed: 1.3},
	{Type: "small", Capacity: cluster.Resources{cluster.CPU: 32, cluster.Memory: 128 * gibibyte}, Power: cluster.PowerTable{115, 210, 300}, Speed: 1},
}

var (
	services = []string{"api", "build", "cache", "db", "git", "mail", "search", "web"}
	// crowding is the share of each host that guests take at first, in turn. It leaves something to consolidate.
	crowding = []float64{0.7, 0.6, 0.55, 0.2, 0.75, 0.15, 0.45, 0.65, 0.6, 0.1, 0, 0}
)

func newHost(number, of int, random *rand.Rand) *Host {
	h := &Host{Host: hostTypes[number/2%len(hostTypes)]}
	h.Name, h.Cost, h.Kinds = fmt.Sprintf("sim-%0*d", len(fmt.Sprint(of)), number+1), 1, cluster.Kinds()
	h.Labels, h.Notes = map[string]string{"rack": fmt.Sprint(number/24 + 1)}, []string{"simulated"}
	for left := crowding[number%len(crowding)] * h.Capacity[cluster.CPU]; left > 0; {
		cores := float64(int(2) << random.IntN(3))
		left -= cores
		h.vms = append(h.vms, &vm{
			VM: cluster.VM{
				Name: fmt.Sprintf("%s-%d%c", services[random.IntN(len(services))], number+1, 'a'+len(h.vms)), Kind: cluster.KindKVM, SharedDisk: true,
				Demand: cluster.Resources{cluster.CPU: cores, cluster.Memory: cores * float64(2+random.IntN(3)) * gibibyte},
			},
			cores: cores * (0.2 + 0.45*random.Float64()), period: 40 + 200*random.Float64(),
		})
		guest := h.vms[len(h.vms)-1]
		guest.memory = guest.Demand[cluster.Memory] * (0.35 + 0.55*random.Float64())
	}
	return h
}

// view returns the host as it is at a time, which is in seconds.
func (h *Host) view(now float64) driver.View {
	view := driver.View{Host: h.Host, VMs: make([]driver.Sighting, len(h.vms))}
	var cores, memory float64
	for i, v := range h.vms {
		view.VMs[i] = v.sighting(now)
		ownCores, _ := view.VMs[i].Reading.Levels.Get(cluster.MetricCPU)
		ownMemory, _ := view.VMs[i].Reading.Levels.Get(cluster.MetricMemory)
		cores, memory = cores+ownCores, memory+ownMemory
	}
	cores = min(cores, h.Capacity[cluster.CPU])
	view.Reading.Levels.Set(cluster.MetricCPU, cores)
	view.Reading.Levels.Set(cluster.MetricMemory, memory)
	view.Reading.Levels.Set(cluster.MetricWatts, h.Power.Watts(cores/h.Capacity[cluster.CPU]))
	return view
}

// On has the host report again.
func (h *Host) On(context.Context) error {
	h.off.Store(false)
	return nil
}

// Off silences the host.
func (h *Host) Off(context.Context) error {
	h.off.Store(true)
	return nil
}

// Fence is the same as [Host.Off].
func (h *Host) Fence(ctx context.Context) error { return h.Off(ctx) }

// IsOn reports whether the host is on.
func (h *Host) IsOn(context.Context) (bool, error) { return !h.off.Load(), nil }
