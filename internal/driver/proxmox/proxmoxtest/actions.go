package proxmoxtest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// task takes effect when it is first asked after, or at once if its ID was never received.
type task struct {
	Object
	exit   string
	effect func()
	// undo is set while it hangs.
	undo func()
}

func (c *Cluster) startTask(r request, g *Guest, action string, effect func()) (any, *failure) {
	c.serial++
	user, _, _ := strings.Cut(Token, "=")
	taskType := map[string]string{qemu: "qm", lxc: "vz"}[g.Type] + action
	if g.Managed {
		taskType = "ha" + action
	}
	id := fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%d:%s:", g.Node, c.serial, 4096, 1767225600, taskType, g.ID, user)
	t := &task{exit: map[bool]string{false: "OK", true: "WARNINGS: 2"}[c.Warns], effect: effect, Object: Object{
		"upid": id, "node": g.Node, "pid": c.serial, "pstart": 4096, "starttime": 1767225600, "type": taskType, "id": strconv.Itoa(g.ID), "user": user, "status": "running",
	}}
	switch c.tasks[id] = t; {
	case r.fault.TaskError != "":
		t.exit, t.effect = r.fault.TaskError, func() {}
	case r.fault.LoseReply:
		effect()
	case c.Hangs && action == "migrate":
		g.Settings["lock"], t.undo = "migrate", func() { delete(g.Settings, "lock") }
	}
	return id, nil
}

func (c *Cluster) taskStatus(r request) (any, *failure) {
	t := c.tasks[r.PathValue("upid")]
	if t == nil || t.Object["node"] != r.PathValue("node") {
		return nil, fail("no such task")
	}
	reply := maps.Clone(t.Object)
	if t.Object["status"] == "running" && t.undo == nil {
		t.effect()
		t.Object["status"], t.Object["exitstatus"] = "stopped", t.exit
	}
	return reply, nil
}

func (c *Cluster) stopTask(r request) (any, *failure) {
	if t := c.tasks[r.PathValue("upid")]; t != nil && t.undo != nil {
		t.undo()
		t.Object["status"], t.Object["exitstatus"] = "stopped", "received interrupt"
	}
	return nil, nil
}

func guestRoutes(guestType string) map[string]handler {
	routes := map[string]handler{}
	for route, handle := range guestHandlers {
		method, path, _ := strings.Cut(route, " ")
		routes[method+" /nodes/{node}/"+guestType+"/{vmid}"+path] = func(c *Cluster, r request) (any, *failure) {
			id, _ := strconv.Atoi(r.PathValue("vmid"))
			g := c.Guests[id]
			switch {
			case g == nil || g.Node != r.PathValue("node") || g.Type != guestType:
				folder := map[string]string{qemu: "qemu-server", lxc: lxc}[guestType]
				return nil, fail("Configuration file 'nodes/%s/%s/%d.conf' does not exist", r.PathValue("node"), folder, id)
			case g.Settings["lock"] != "" && (method != "GET" || path == "/migrate"):
				return nil, fail("VM is locked (%s)", g.Settings["lock"])
			}
			return handle(c, r, g)
		}
	}
	return routes
}

var guestHandlers = map[string]func(*Cluster, request, *Guest) (any, *failure){
	"GET /config": func(_ *Cluster, r request, g *Guest) (any, *failure) {
		return g.config(r.FormValue("current") == "1"), nil
	},
	"GET /rrddata": func(c *Cluster, r request, g *Guest) (any, *failure) {
		return g.history(r.FormValue("timeframe"), r.FormValue("cf") == "MAX", c.Old), nil
	},
	"GET /status/current": func(_ *Cluster, _ request, g *Guest) (any, *failure) {
		state := g.numbers()
		maps.Copy(state, Object{"vmid": strconv.Itoa(g.ID), "cpus": state["maxcpu"], "ha": Object{"managed": bit(g.Managed)}, "lock": g.Settings["lock"]})
		delete(state, "maxcpu")
		return state, nil
	},
	"GET /migrate": func(_ *Cluster, _ request, g *Guest) (any, *failure) {
		return Object{"running": bit(g.Running), "local_disks": []Object{}, "local_resources": g.devices(), "not_allowed_nodes": Object{},
			"mapped-resources": []string{}, "mapped-resource-info": Object{}, "has-dbus-vmstate": 0}, nil
	},
	"POST /status/start": func(c *Cluster, r request, g *Guest) (any, *failure) {
		return c.startTask(r, g, "start", func() { g.Running, g.Uptime = true, 1 })
	},
	"POST /status/shutdown": func(c *Cluster, r request, g *Guest) (any, *failure) {
		return c.startTask(r, g, "shutdown", func() { g.Running = false })
	},
	"DELETE": func(c *Cluster, r request, g *Guest) (any, *failure) {
		if g.Running || g.Settings["protection"] == "1" {
			return nil, fail("VM %d is running or protected - destroy failed", g.ID)
		}
		return c.startTask(r, g, "destroy", func() { delete(c.Guests, g.ID) })
	},
	"PUT /resize": func(c *Cluster, r request, g *Guest) (any, *failure) {
		disk := r.FormValue("disk")
		return c.startTask(r, g, "resize", func() { g.Settings[disk] = diskSize.ReplaceAllString(g.Settings[disk], "size="+r.FormValue("size")) })
	},
	"PUT /config":   (*Cluster).configure,
	"POST /clone":   (*Cluster).clone,
	"POST /migrate": (*Cluster).migrate,
}

var diskSize = regexp.MustCompile(`size=\w+`)

// devices are those that Proxmox itself objects to. One that only it knows of is in the setting "args".
func (g *Guest) devices() []string {
	devices := []string{}
	for key := range g.Settings {
		if strings.HasPrefix(key, "hostpci") || key == "args" {
			devices = append(devices, key)
		}
	}
	return devices
}

func (c *Cluster) configure(r request, g *Guest) (any, *failure) {
	if digest := r.FormValue("digest"); digest != "" && digest != g.digest() {
		return nil, fail("detected modified configuration - file changed by other user? Try again.")
	}
	for key := range r.PostForm {
		switch value := r.FormValue(key); {
		case key == "digest" || value == g.Settings[key]:
		case key == "revert":
			for reverted := range strings.SplitSeq(value, ",") {
				delete(g.pending, reverted)
			}
		case g.Running && g.Type == qemu && (key == "cores" || key == "memory"):
			g.pending[key] = value
		default:
			g.Settings[key] = value
		}
	}
	return nil, nil
}

// HasPending reports whether a change waits for the guest's restart.
func (g *Guest) HasPending() bool { return len(g.pending) > 0 }

func (c *Cluster) clone(r request, template *Guest) (any, *failure) {
	id, _ := strconv.Atoi(r.FormValue("newid"))
	if other := c.Guests[id]; other != nil {
		return nil, fail("unable to create VM %d - VM %d already exists on node '%s'", id, id, other.Node)
	}
	if r.fault.TaskError != "" {
		return c.startTask(r, template, "clone", nil)
	}
	// Until the task ends, the clone is a lock on the template's node and nothing more.
	c.Guests[id] = &Guest{ID: id, Type: template.Type, Node: template.Node, Settings: map[string]string{"lock": "clone"}}
	settings, node := maps.Clone(template.Settings), cmp.Or(r.FormValue("target"), template.Node)
	delete(settings, "template")
	for _, key := range []string{"name", "hostname", "description"} {
		if r.Form.Has(key) {
			settings[key] = r.FormValue(key)
		}
	}
	return c.startTask(r, template, "clone", func() { c.add(template.Type, id, node, settings).Running = false })
}

func (c *Cluster) migrate(r request, g *Guest) (any, *failure) {
	target := c.Node(r.FormValue("target"))
	switch {
	case target == nil || target.Offline:
		return nil, fail("no such cluster node '%s'", r.FormValue("target"))
	case g.Running && r.FormValue(map[string]string{qemu: "online", lxc: "restart"}[g.Type]) != "1":
		return nil, fail("can't migrate running VM without --online")
	case len(g.devices()) > 0 || strings.HasPrefix(g.Settings["scsi0"], "local") && r.FormValue("with-local-disks") != "1":
		r.fault.TaskError = "migration aborted"
	}
	return c.startTask(r, g, "migrate", func() {
		if !g.Managed || !c.HAIgnores {
			g.Node, g.Received = target.Name, 0
		}
	})
}
