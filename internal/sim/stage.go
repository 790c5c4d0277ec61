package sim

import (
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	secondsPerHour = 3600
	// tolerance is the share by which rounding may take a sum past a capacity.
	tolerance = 1e-9
)

// elastic reports whether a shortage of the dimension only slows VMs down.
func elastic(dimension string) bool { return dimension == cluster.CPU || dimension == cluster.Network }

func rigid(dimension string) bool { return !elastic(dimension) }

func anyDimension(string) bool { return true }

// stage holds the load of each host in each sample while a [Trial] is played.
type stage struct {
	*Trial
	samples   int
	hosts     map[string]*stageHost
	vms       map[string]*cluster.VM
	where     map[string]string
	overloads []Overload
}

type stageHost struct {
	*cluster.Host
	load       map[string][]float64
	vms        int
	overloaded bool
}

func newStage(trial *Trial) *stage {
	s := &stage{
		Trial:   trial,
		samples: 1,
		hosts:   make(map[string]*stageHost, len(trial.Cluster.Hosts)),
		vms:     make(map[string]*cluster.VM, len(trial.Cluster.VMs)),
		where:   make(map[string]string, len(trial.Cluster.VMs)),
	}
	for i := range trial.Cluster.Hosts {
		host := &trial.Cluster.Hosts[i]
		s.hosts[host.Name] = &stageHost{Host: host, load: map[string][]float64{}}
	}
	for i := range trial.Cluster.VMs {
		for _, series := range trial.Usage[trial.Cluster.VMs[i].Name] {
			s.samples = max(s.samples, len(series))
		}
	}
	for i := range trial.Cluster.VMs {
		vm := &trial.Cluster.VMs[i]
		s.vms[vm.Name], s.where[vm.Name] = vm, vm.Host
		if host := s.hosts[vm.Host]; host != nil {
			host.vms++
			s.add(host, vm, 1, anyDimension)
		}
	}
	return s
}

// add puts the chosen dimensions of a VM's load on a host, or with a sign of -1 takes them off.
func (s *stage) add(host *stageHost, vm *cluster.VM, sign float64, chosen func(string) bool) {
	if host == nil {
		return
	}
	for dimension, demand := range vm.DemandFor(host.Type) {
		if demand == 0 || !chosen(dimension) {
			continue
		}
		// To overcommit is to expect a VM to use that much less than its size.
		if factor := s.Cluster.Limits.Overcommit[dimension]; factor > 0 {
			demand /= factor
		}
		load := host.load[dimension]
		if load == nil {
			load = make([]float64, s.samples)
			host.load[dimension] = load
		}
		series := s.Usage[vm.Name][dimension]
		missing := s.samples - len(series)
		for i := range missing {
			load[i] += sign * demand
		}
		for i, amount := range series {
			load[missing+i] += sign * amount
		}
	}
}

// shortage reports whether the host is short of the dimension more often than is accepted.
func (s *stage) shortage(host *stageHost, dimension string) (Overload, bool) {
	found := Overload{Host: host.Name, Dimension: dimension, Samples: s.samples,
		Capacity: max(host.Capacity[dimension]-host.Reserve[dimension], 0)}
	for _, amount := range host.load[dimension] {
		found.Peak = max(found.Peak, amount)
		if amount > found.Capacity*(1+tolerance) {
			found.Short++
		}
	}
	return found, found.Short > 0 && (rigid(dimension) || float64(found.Short) > s.Overload*float64(s.samples))
}

// check notes the host's first shortage in a dimension that the VM adds to.
func (s *stage) check(host *stageHost, vm *cluster.VM, wave int) {
	demand := vm.DemandFor(host.Type)
	for _, dimension := range demand.Dimensions() {
		if host.overloaded || demand[dimension] == 0 {
			continue
		}
		if found, short := s.shortage(host, dimension); short {
			found.Wave, host.overloaded = wave, true
			s.overloads = append(s.overloads, found)
		}
	}
}

func (s *stage) needsRelief(name string) bool {
	host := s.hosts[name]
	if host == nil {
		return false
	}
	return host.State == cluster.HostDrain || slices.ContainsFunc(host.Capacity.Dimensions(), func(dimension string) bool {
		_, short := s.shortage(host, dimension)
		return short
	})
}

func (s *stage) watts() float64 {
	total := 0.0
	for i := range s.Cluster.Hosts {
		host := s.hosts[s.Cluster.Hosts[i].Name]
		load, cores := host.load[cluster.CPU], host.Capacity[cluster.CPU]
		switch {
		case host.vms == 0 && !host.AlwaysOn:
		case load == nil || cores == 0:
			total += host.Power.Watts(0)
		default:
			for _, used := range load {
				total += host.Power.Watts(used/cores) / float64(s.samples)
			}
		}
	}
	return total
}
