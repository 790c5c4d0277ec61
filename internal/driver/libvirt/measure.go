package libvirt

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/prometheus/procfs"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const nanosecond = 1e-9

// counters are libvirt's statistics of one guest, by their names in virsh domstats.
type counters map[string]float64

func numbers(parameters []virt.TypedParam) counters {
	values := make(counters, len(parameters))
	for _, parameter := range parameters {
		switch value := parameter.Value.I.(type) {
		case int32:
			values[parameter.Field] = float64(value)
		case uint32:
			values[parameter.Field] = float64(value)
		case uint64:
			values[parameter.Field] = float64(value)
		}
	}
	return values
}

// gauges holds what is read once for all guests of a kind. Whatever cannot be read stays unknown.
type gauges struct {
	vms        map[virt.UUID]counters
	containers map[string]procfs.Proc // libvirt's process for each, by name
}

// newGauges reads the given VMs, or all. Only on the local host can it see into containers.
func newGauges(client *virt.Libvirt, kind cluster.Kind, local bool, only ...virt.Domain) *gauges {
	read := &gauges{vms: map[virt.UUID]counters{}, containers: map[string]procfs.Proc{}}
	if kind == cluster.KindKVM {
		const groups = virt.DomainStatsCPUTotal | virt.DomainStatsBalloon | virt.DomainStatsVCPU | virt.DomainStatsInterface | virt.DomainStatsBlock
		// Without Nowait, one guest that is stuck or moving holds up all.
		records, _ := client.ConnectGetAllDomainStats(only, uint32(groups), uint32(virt.ConnectGetAllDomainsStatsNowait))
		for _, record := range records {
			read.vms[record.Dom.UUID] = numbers(record.Params)
		}
	} else if local {
		processes, _ := procfs.AllProcs()
		for _, process := range processes {
			if program, _ := process.Executable(); filepath.Base(program) != "libvirt_lxc" {
				continue
			}
			if words, _ := process.CmdLine(); len(words) > 2 && words[1] == "--name" {
				read.containers[words[2]] = process
			}
		}
	}
	return read
}

func (g *guest) measure(read *gauges) driver.Reading {
	if g.kind() == cluster.KindLXC {
		return g.measureContainer(read)
	}
	period := 0.0
	if balloon := g.definition.Devices.MemBalloon; balloon != nil && balloon.Stats != nil {
		period = float64(balloon.Stats.Period)
	}
	return read.vms[g.domain.UUID].reading(period, time.Now())
}

// sum adds the fields over the devices of a group that have them, which an empty drive does not.
func (c counters) sum(group string, fields ...string) (total float64, known bool) {
	for name, value := range c {
		device, inGroup := strings.CutPrefix(name, group+".")
		if _, field, _ := strings.Cut(device, "."); inGroup && slices.Contains(fields, field) {
			total, known = total+value, true
		}
	}
	return total, known
}

func (c counters) reading(balloonPeriod float64, now time.Time) driver.Reading {
	var reading driver.Reading
	if spent, ok := c["cpu.time"]; ok {
		reading.Totals.Set(cluster.MetricCPU, spent*nanosecond)
	}
	if waited, ok := c.sum("vcpu", "delay"); ok {
		reading.Totals.Set(cluster.MetricCPUPressure, waited*nanosecond/max(1, c["vcpu.current"]))
	}
	for _, total := range []struct {
		metric cluster.Metric
		group  string
		fields []string
	}{
		{cluster.MetricDiskRead, "block", []string{"rd.bytes"}},
		{cluster.MetricDiskWrite, "block", []string{"wr.bytes"}},
		{cluster.MetricDiskOperations, "block", []string{"rd.reqs", "wr.reqs"}},
		{cluster.MetricNetworkIn, "net", []string{"rx.bytes"}},
		{cluster.MetricNetworkOut, "net", []string{"tx.bytes"}},
	} {
		if value, ok := c.sum(total.group, total.fields...); ok {
			reading.Totals.Set(total.metric, value)
		}
	}
	if resident, ok := c["balloon.rss"]; ok {
		reading.Levels.Set(cluster.MetricFootprint, resident*kibibyte)
	}
	// Only the guest knows what is page cache. Unless it is asked regularly, its answer dates from its boot.
	usable, reported := c["balloon.usable"]
	fresh := float64(now.Unix())-c["balloon.last-update"] < 3*balloonPeriod+60
	if size := c["balloon.current"]; reported && balloonPeriod > 0 && fresh && usable < size {
		reading.Levels.Set(cluster.MetricMemory, (size-usable)*kibibyte)
	}
	return reading
}

func (g *guest) measureContainer(read *gauges) driver.Reading {
	var reading driver.Reading
	if _, _, used, _, spent, err := g.client.DomainGetInfo(g.domain); err == nil {
		reading.Totals.Set(cluster.MetricCPU, float64(spent)*nanosecond)
		reading.Levels.Set(cluster.MetricFootprint, float64(used)*kibibyte)
	}
	if reads, readBytes, writes, writtenBytes, _, err := g.client.DomainBlockStats(g.domain, ""); err == nil {
		reading.Totals.Set(cluster.MetricDiskRead, float64(readBytes))
		reading.Totals.Set(cluster.MetricDiskWrite, float64(writtenBytes))
		reading.Totals.Set(cluster.MetricDiskOperations, float64(reads+writes))
	}
	var in, out int64
	for _, card := range g.definition.Devices.Interfaces {
		if card.Target == nil {
			continue
		}
		if received, _, _, _, sent, _, _, _, err := g.client.DomainInterfaceStats(g.domain, card.Target.Dev); err == nil {
			in, out = in+received, out+sent
			reading.Totals.Set(cluster.MetricNetworkIn, float64(in))
			reading.Totals.Set(cluster.MetricNetworkOut, float64(out))
		}
	}
	if process, ok := read.containers[g.domain.Name]; ok {
		if need, ok := memoryNeed(process); ok {
			reading.Levels.Set(cluster.MetricMemory, need)
		}
	}
	return reading
}

// memoryNeed reads the process's cgroup, since libvirt counts a container's page cache as used.
func memoryNeed(process procfs.Proc) (need float64, known bool) {
	groups, _ := process.Cgroups()
	for _, group := range groups {
		dir, fields := group.Path, []string{"anon", "shmem"}
		if slices.Contains(group.Controllers, "memory") {
			dir, fields = filepath.Join("memory", group.Path), []string{"total_rss", "total_shmem"}
		} else if group.HierarchyID != 0 {
			continue
		}
		text, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", dir, "memory.stat"))
		for line := range strings.Lines(string(text)) {
			var name string
			var bytes float64
			if _, err := fmt.Sscan(line, &name, &bytes); err == nil && slices.Contains(fields, name) {
				need, known = need+bytes, true
			}
		}
	}
	return need, known
}
