package proxmox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

const mebibyte = 1 << 20

// guest is a VM or a container.
type guest struct {
	resource
	// settings are those that it runs with, read at readAt. They are nil if they could not be read.
	settings map[string]text
	readAt   time.Time
	// mark is set if snug started it.
	mark *mark
}

func (g *guest) id() int { return int(g.ID.Or(0)) }

func (g *guest) path() string { return fmt.Sprintf("%s/%s/%d", nodePath(g.Node), g.Type, g.id()) }

// name begins with the ID, since Proxmox lets guests share a name.
func (g *guest) name() string {
	if g.mark != nil {
		return g.mark.Start.Attempt.String()
	}
	name := printable(string(cmp.Or(g.settings["name"], g.settings["hostname"], g.Name, text(g.Type))))
	return fmt.Sprintf("%d-%.60s", g.id(), name)
}

func (g *guest) kind() cluster.Kind {
	if g.Type == lxc {
		return cluster.KindLXC
	}
	return cluster.KindKVM
}

// service is its name to the HA manager.
func (g *guest) service() string {
	if g.Type == lxc {
		return "ct:" + strconv.Itoa(g.id())
	}
	return "vm:" + strconv.Itoa(g.id())
}

func (g *guest) isManaged() bool { return g.HAState != "" && g.HAState != "ignored" }

func (g *guest) isStopped() bool { return g.Status == "stopped" }

func (g *guest) lock() string { return cmp.Or(string(g.settings["lock"]), g.Lock) }

// uuid tells the guest from a later one with its ID. A container has only its MAC address for that.
func (g *guest) uuid() string {
	return cmp.Or(g.settings["smbios1"].property("uuid", false), g.settings["net0"].property("hwaddr", false))
}

// numbered returns the keys of the settings that are one of the names and a number, sorted.
func (g *guest) numbered(names ...string) []string {
	var keys []string
	for key := range maps.Keys(g.settings) {
		if name := strings.TrimRight(key, "0123456789"); slices.Contains(names, name) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (d *Driver) readSettings(ctx context.Context, g *guest) error {
	g.settings, g.mark, g.readAt = nil, nil, time.Now()
	var settings map[string]text
	if err := d.api.get(ctx, g.path()+"/config", url.Values{"current": {"1"}}, &settings); err != nil {
		return err
	}
	g.settings = settings
	g.mark = markOf(g)
	return nil
}

// readState asks the guest's own node, because the list of resources is up to ten seconds old.
func (d *Driver) readState(ctx context.Context, g *guest) error {
	var state struct {
		resource
		CPUs number `json:"cpus"`
		// Run is QEMU's finer state, such as paused.
		Run string `json:"qmpstatus"`
	}
	if err := d.api.get(ctx, g.path()+"/status/current", nil, &state); err != nil {
		return err
	}
	g.Status, g.Lock, g.MaxCPU, g.MaxMemory = cmp.Or(state.Run, state.Status), state.Lock, state.CPUs, state.MaxMemory
	return nil
}

// reread returns the guest as it is this moment.
func (d *Driver) reread(ctx context.Context, old *guest) (*guest, error) {
	g := *old
	if err := d.readState(ctx, &g); err != nil {
		return nil, err
	}
	return &g, d.readSettings(ctx, &g)
}

// mark is what snug keeps in the description of its own guests.
type mark struct {
	// ID and UUID are the guest's own, so a copy of it is not snug's. UUID is empty until it has been configured.
	ID    int           `json:"id"`
	UUID  string        `json:"uuid,omitempty"`
	Start cluster.Start `json:"start"`
	Stage stage         `json:"stage,omitempty"`
	// StartedAt tells a guest that went down with its node from one that shut down.
	StartedAt time.Time `json:"started_at,omitzero"`
}

// stage says why a guest that is off is so.
type stage string

const (
	stageCloned  stage = ""
	stageStarted stage = "started"
	stageStopped stage = "stopped" // by an order
)

// markLine has the format's version in it.
var markLine = regexp.MustCompile(`(?m)^snug/1 (\S+)`)

// describe returns the description with the mark in it, and anything else that it said.
func (m mark) describe(description text) string {
	request := m.Start.Request
	m.Start.Request = cluster.Request{Name: request.Name, Workload: request.Workload, Kind: request.Kind}
	encoded, _ := json.Marshal(m) // an order came as JSON
	line := "snug/1 " + url.QueryEscape(string(encoded))
	if markLine.MatchString(string(description)) {
		return markLine.ReplaceAllLiteralString(string(description), line)
	}
	return "Started by snug, which deletes it after its task ends. Remove the next line to keep it.\n\n" + line
}

func markOf(g *guest) *mark {
	match := markLine.FindStringSubmatch(string(g.settings["description"]))
	if match == nil || g.settings["template"] == "1" {
		return nil
	}
	var m mark
	encoded, err := url.QueryUnescape(match[1])
	if err != nil || json.Unmarshal([]byte(encoded), &m) != nil || !m.Start.Attempt.Valid() || m.ID != g.id() || m.UUID != "" && m.UUID != g.uuid() {
		return nil
	}
	return &m
}
