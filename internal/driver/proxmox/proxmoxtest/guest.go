package proxmoxtest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"time"
)

const (
	qemu = "qemu"
	lxc  = "lxc"
)

// Guest is a VM or a container.
type Guest struct {
	ID         int
	Type, Node string
	Settings   map[string]string
	Running    bool
	// Managed guests belong to the HA manager, on an old cluster in a Group. Hidden ones are beyond the token's rights.
	Managed, Hidden bool
	Group           string

	// Load gives the shares of its CPU and memory that it used at a time. Age is how far back its history goes; 0 is all the way.
	Load             func(at time.Time) (cpu, memory float64)
	Age              time.Duration
	Uptime, Received int64

	pending map[string]string
	listed  Object
}

// AddVM adds a running VM with a disk on shared storage.
func (c *Cluster) AddVM(id int, node string, cores, gibibytes int) *Guest {
	return c.add(qemu, id, node, map[string]string{
		"name": "vm", "cores": strconv.Itoa(cores), "memory": strconv.Itoa(gibibytes << 10), "cpu": "x86-64-v2-AES",
		"scsi0": fmt.Sprintf("nas:%d/vm-%d-disk-0.qcow2,size=8G", id, id), "ide2": "none,media=cdrom", "boot": "order=ide2;scsi0",
		"scsihw": "virtio-scsi-single", "serial0": "socket",
	})
}

// AddContainer adds a running container with its root on shared storage.
func (c *Cluster) AddContainer(id int, node string, cores, gibibytes int) *Guest {
	return c.add(lxc, id, node, map[string]string{
		"hostname": "ct", "cores": strconv.Itoa(cores), "memory": strconv.Itoa(gibibytes << 10),
		"rootfs": fmt.Sprintf("nas:%d/vm-%d-disk-0.raw,size=4G", id, id),
	})
}

// add gives the guest an identity that no other has had.
func (c *Cluster) add(guestType string, id int, node string, settings map[string]string) *Guest {
	c.serial++
	address := fmt.Sprintf("BC:24:11:00:%02X:%02X", c.serial>>8, c.serial&255)
	if settings["net0"] = "name=eth0,bridge=vmbr0,hwaddr=" + address; guestType == qemu {
		settings["net0"], settings["smbios1"] = "virtio="+address+",bridge=vmbr0", fmt.Sprintf("uuid=00000000-0000-4000-8000-%012x", c.serial)
	}
	c.Guests[id] = &Guest{ID: id, Type: guestType, Node: node, Settings: settings, Running: true, Uptime: 1000,
		Load: func(time.Time) (float64, float64) { return 0.1, 0.5 }, pending: map[string]string{}}
	return c.Guests[id]
}

// MakeTemplate turns the guest into a template.
func (g *Guest) MakeTemplate() { g.Running, g.Settings["template"] = false, "1" }

func (g *Guest) number(key string) int64 {
	value, _ := strconv.ParseInt(g.Settings[key], 10, 64)
	return value
}

func (g *Guest) memory() int64 { return g.number("memory") << 20 }

func (g *Guest) numbers() Object {
	row := Object{"name": g.Settings["name"] + g.Settings["hostname"], "status": "stopped", "template": g.number("template"),
		"maxcpu": g.number("cores"), "maxmem": g.memory(), "maxdisk": 8 * GiB, "disk": 0,
		"cpu": 0, "mem": 0, "memhost": 0, "uptime": 0, "netin": 0, "netout": 0, "diskread": 0, "diskwrite": 0}
	if g.Running {
		cpu, share := g.Load(time.Now())
		used := int64(share * float64(g.memory()))
		maps.Copy(row, Object{"status": "running", "cpu": cpu, "mem": used, "memhost": used * int64(bit(g.Type == qemu)), "uptime": g.Uptime, "netin": g.Received})
	}
	return row
}

func (g *Guest) digest() string {
	return fmt.Sprintf("%.20x", sha256.Sum256(fmt.Append(nil, g.Settings, g.pending)))
}

func (g *Guest) config(current bool) Object {
	settings, reply := maps.Clone(g.Settings), Object{"digest": g.digest()}
	if !current {
		maps.Copy(settings, g.pending)
	}
	for key, value := range settings {
		reply[key] = value
		if whole, err := strconv.Atoi(value); err == nil && (key != "memory" || g.Type == lxc) {
			reply[key] = whole
		}
	}
	return reply
}

// history writes RRD data. Peaks are a fifth above the means.
func (g *Guest) history(timeframe string, peaks, old bool) json.RawMessage {
	step, rows := 30*time.Minute, map[string]int{"week": 336, "month": 1440}[timeframe]
	if old {
		step, rows = map[string]time.Duration{"week": 3 * time.Hour, "month": 12 * time.Hour}[timeframe], 70
	}
	now, out := time.Now().Truncate(step), []byte{'['}
	field := func(name string, value float64) {
		out = strconv.AppendFloat(append(append(append(out, `,"`...), name...), `":`...), value, 'g', 15, 64)
	}
	for i := rows - 1; i >= 0; i-- {
		at := now.Add(-time.Duration(i) * step)
		out = strconv.AppendInt(append(out, `{"time":`...), at.Unix(), 10)
		if g.Age == 0 || now.Sub(at) < g.Age {
			cpu, share := g.Load(at)
			used := share * float64(g.memory())
			field("cpu", min(cpu*(1+0.2*float64(bit(peaks))), 1.02))
			field("maxcpu", float64(g.number("cores")))
			field("mem", used)
			field("maxmem", float64(g.memory()))
			for _, name := range []string{"disk", "maxdisk", "netin", "netout", "diskread", "diskwrite"} {
				field(name, cpu*1e6/3)
			}
			if !old {
				field("memhost", used*float64(bit(g.Type == qemu)))
				for _, name := range []string{"pressurecpusome", "pressurecpufull", "pressureiosome", "pressureiofull", "pressurememorysome", "pressurememoryfull"} {
					field(name, cpu/300)
				}
			}
		}
		out = append(out, "},"...)
	}
	out[len(out)-1] = ']'
	return out
}
