package clusterfile

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// hostEntry is one item of the list of hosts.
type hostEntry struct {
	cluster.Host
	Count    int          `json:"count"`
	Capacity format.Value `json:"capacity"`
	Reserve  format.Value `json:"reserve"`
}

// vmEntry is one item of the list of VMs.
type vmEntry struct {
	cluster.VM
	Count    int                `json:"count"`
	Demand   format.Value       `json:"demand"`
	DemandOn format.Value       `json:"demand_on"`
	Variance map[string]float64 `json:"variance"`
	scenarioVMKeys
}

// total adds up the counts of a list, so that one past the limit is refused before any is written out.
func total(list format.Value, most int) int {
	sum := 0
	for _, item := range list.Items() {
		count := 1
		if value := item.Get("count"); value.IsSet() {
			if count = value.Int(); count < 0 {
				value.Failf("%d is negative", count)
			}
		}
		if sum += count; sum > most {
			item.At("count").Failf("this makes %d, and the list may hold at most %d", sum, most)
		}
	}
	if list.Err() != nil {
		return 0
	}
	return sum
}

// names yields the names that an item stands for, and adds them to index.
func names(item format.Value, name string, count int, index map[string]int) iter.Seq[string] {
	return func(yield func(string) bool) {
		name = strings.TrimSpace(name)
		if err := cluster.ValidateName(name); err != nil {
			item.Failf("the name %w", err)
		}
		for i := 1; i <= count && item.Err() == nil; i++ {
			numbered := name
			if count > 1 {
				numbered += "-" + strconv.Itoa(i)
			}
			before := len(index)
			if index[numbered] = before; len(index) == before {
				item.At("name").Failf("%q is used twice", numbered)
			} else if !yield(numbered) {
				return
			}
		}
	}
}

func (r *reader) readHosts(list format.Value, count int) {
	r.Cluster.Hosts, r.hosts = make([]cluster.Host, 0, count), make(map[string]int, count)
	var entry hostEntry
	for _, item := range list.Items() {
		entry = hostEntry{Host: cluster.Host{Cost: 1}, Count: 1}
		item.Decode(&entry)
		host := entry.Host
		host.Capacity, host.Reserve = r.amounts.read(entry.Capacity), r.amounts.read(entry.Reserve)
		host.State = readState(item, host.State)
		checkHost(item, &host)
		for host.Name = range names(item, host.Name, entry.Count, r.hosts) {
			r.Cluster.Hosts = append(r.Cluster.Hosts, host)
		}
	}
	r.amounts.offers = len(r.amounts.dimensions)
}

func readState(item format.Value, written cluster.HostState) cluster.HostState {
	switch state := cluster.HostState(strings.ToLower(strings.TrimSpace(string(written)))); state {
	case "up":
	case cluster.HostUp, cluster.HostDrain, cluster.HostOff, cluster.HostLost:
		return state
	default:
		item.At("state").Fail(format.Unknown("state", string(written), []string{"up", "drain", "off", "lost"}))
	}
	return cluster.HostUp
}

func checkHost(item format.Value, host *cluster.Host) {
	if len(host.Capacity) == 0 {
		item.Failf("host %.60q has no capacity", host.Name)
	}
	for _, dimension := range host.Reserve.Dimensions() {
		if host.Reserve[dimension] > host.Capacity[dimension] {
			item.At("reserve").Failf("more %s is kept back than the host has", dimension)
		}
	}
	if len(host.Power) > 1 && host.Capacity[cluster.CPU] == 0 {
		item.At("power").Failf("watts follow the load of the dimension %q, which this host lacks", cluster.CPU)
	}
	if host.Votes < 0 {
		item.At("votes").Failf("%d is negative", host.Votes)
	}
}

func (r *reader) readVMs(list format.Value, count int) {
	r.Cluster.VMs, r.vms = make([]cluster.VM, 0, count), make(map[string]int, count)
	types := map[string]bool{}
	for i := range r.Cluster.Hosts {
		types[r.Cluster.Hosts[i].Type] = true
	}
	var entry vmEntry
	for item, sized := range format.ReadAhead(list, func(item format.Value) demands { return r.readDemands(item, types) }) {
		entry = vmEntry{Count: 1}
		item.Decode(&entry)
		vm := entry.VM
		vm.Demand, vm.DemandOn = sized.anywhere, sized.on
		vm.Variance, vm.Host = entry.Variance, strings.TrimSpace(vm.Host)
		r.checkVM(item, &vm)
		first := len(r.Cluster.VMs)
		for vm.Name = range names(item, vm.Name, entry.Count, r.vms) {
			r.Cluster.VMs = append(r.Cluster.VMs, vm)
		}
		r.readScenarioVMs(&entry.scenarioVMKeys, r.Cluster.VMs[first:])
	}
}

// demands are a VM's demand, and those on particular host types.
type demands struct {
	anywhere cluster.Resources
	on       map[string]cluster.Resources
}

func (r *reader) readDemands(item format.Value, types map[string]bool) demands {
	read := demands{anywhere: r.amounts.read(item.Get("demand"))}
	for hostType, value := range item.Get("demand_on").Entries() {
		if !types[hostType] {
			value.Fail(format.Unknown("host type", hostType, slices.Collect(maps.Keys(types))))
		}
		if read.on == nil {
			read.on = map[string]cluster.Resources{}
		}
		read.on[hostType] = r.amounts.read(value)
	}
	return read
}

func (r *reader) checkVM(item format.Value, vm *cluster.VM) {
	if vm.Demand == nil && vm.DemandOn == nil {
		item.Failf("VM %.60q has no demand", vm.Name)
	}
	if vm.Pinned && vm.Host == "" {
		item.At("pinned").Failf("VM %.60q has no host to be pinned to", vm.Name)
	}
	if _, known := r.hosts[vm.Host]; !known && vm.Host != "" {
		item.At("host").Fail(unknownName("host", vm.Host, r.hosts))
	}
	for host := range vm.Barred {
		if _, known := r.hosts[host]; !known {
			item.At("barred").Fail(unknownName("host", host, r.hosts))
			return
		}
	}
}

func unknownName(what, name string, index map[string]int) error {
	if _, counted := index[name+"-1"]; counted {
		return fmt.Errorf("unknown %s %q: those with a count are named %s-1, %s-2 and so on", what, name, name, name)
	}
	return format.Unknown(what, name, slices.Collect(maps.Keys(index)))
}
