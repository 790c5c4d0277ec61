package control

import (
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// books is what the controller believes: the hosts, the VMs on them, and the
// work that is still to be saved or carried out.
type books struct {
	settings Settings
	now      time.Time

	hosts     []*host // in the order first heard of, so that decisions repeat
	hostNamed map[string]*host
	vmNamed   map[string]*vm
	// dimensions orders every dense vector. It only grows.
	dimensions []string
	// described counts changes to what hosts are, as opposed to what they hold.
	described int

	orders  []cluster.Order
	unsaved unsaved
}

func newBooks(settings Settings) books {
	return books{
		settings:   settings,
		hostNamed:  map[string]*host{},
		vmNamed:    map[string]*vm{},
		dimensions: []string{cluster.CPU, cluster.Memory},
	}
}

// The first two of books.dimensions.
const (
	cpuIndex = iota
	memoryIndex
)

// HostRecord is what is kept of a host across restarts.
type HostRecord struct {
	// Host is as its monitor describes it.
	cluster.Host
	Monitor string `json:"monitor"`
	// Drain is the operator's wish to have it emptied.
	Drain bool `json:"drain,omitempty"`
	// Fence is the operator's leave to cut its power when it is lost.
	Fence bool `json:"fence,omitempty"`
	// Off means that snug switched it off, so its silence is expected.
	Off bool `json:"off,omitempty"`
	// Abandoned are attempts that were given up on while they may still be
	// there. The host takes nothing new until it has stopped them.
	Abandoned []cluster.Attempt `json:"abandoned,omitempty"`
	Policy    HostPolicy        `json:"policy,omitzero"`
}

type host struct {
	HostRecord
	hostNotes

	vms      []*vm
	incoming []*vm // VMs on their way here, which take room at both ends

	heard                time.Time // when its silence began
	reported             bool      // since this controller started
	incarnation, counter uint64
	listings             uint64 // reports taken in
	partial              bool
	silentKinds          []cluster.Kind // those of its kinds that its last report left out
	rules                []cluster.Rule
	use                  cluster.Resources
	watts                cluster.Maybe

	// exited are attempts whose exit came since the last report, which may have been on its way and still list them.
	exited []cluster.Attempt

	lost, fenced bool
	fenceAsked   time.Time
	// cleanSince is when its reports stopped listing any abandoned attempt.
	cleanSince time.Time

	reservation *reservation
	room        room
	unsaved     bool
}

type vm struct {
	cluster.VM
	vmNotes

	host   *host
	target *host // where a move is taking it
	task   *task // nil unless it is the current attempt of one
	use    cluster.Resources

	// listed is the value of its host's listings when a report last had it.
	listed uint64
	// alsoOn is another host that lists it, which becomes its host once its own stops doing so.
	alsoOn       *host
	missingSince time.Time
}

// state joins what the host says of itself with what snug and the operator know.
func (h *host) state() cluster.HostState {
	switch {
	case h.Off:
		return cluster.HostOff
	case h.lost || !h.reported:
		return cluster.HostLost
	case h.Drain && h.State == cluster.HostUp:
		return cluster.HostDrain
	}
	return h.State
}

// open reports whether the host takes new VMs now.
func (h *host) open() bool { return h.state() == cluster.HostUp && len(h.Abandoned) == 0 }

// snapshot returns the host with its present state.
func (h *host) snapshot() cluster.Host {
	snapshot := h.Host
	snapshot.State = h.state()
	return snapshot
}

func (b *books) addHost(record HostRecord) *host {
	h := &host{HostRecord: record, heard: b.now}
	b.hosts = append(b.hosts, h)
	b.hostNamed[h.Name] = h
	b.described++
	return h
}

func (b *books) addVM(described cluster.VM, h *host) *vm {
	v := &vm{VM: described}
	b.vmNamed[v.Name] = v
	v.put(h)
	return v
}

func (b *books) removeVM(v *vm) {
	v.endMove()
	v.lift()
	delete(b.vmNamed, v.Name)
}

// relocate records that the VM is now on h, which ends any move of it.
func (b *books) relocate(v *vm, h *host) {
	v.endMove()
	v.lift()
	v.put(h)
	if t := v.task; t != nil && t.Host != h.Name {
		t.Host = h.Name
		b.record(t, t.State, "moved to "+h.Name)
	}
}

func (v *vm) put(h *host) {
	v.host, v.Host, v.alsoOn, v.listed, v.missingSince = h, h.Name, nil, 0, time.Time{}
	h.vms = append(h.vms, v)
	h.room.forget()
}

func (v *vm) lift() {
	v.host.vms = without(v.host.vms, v)
	v.host.room.forget()
}

// beginMove books room for the VM on target, as well as where it is.
func (v *vm) beginMove(target *host) {
	v.target = target
	target.incoming = append(target.incoming, v)
	target.room.forget()
}

// endMove releases the room that a move had booked.
func (v *vm) endMove() {
	if v.target != nil {
		v.target.incoming = without(v.target.incoming, v)
		v.target.room.forget()
		v.target = nil
	}
}

func (b *books) order(order cluster.Order) { b.orders = append(b.orders, order) }

func without[T comparable](items []T, item T) []T {
	if i := slices.Index(items, item); i >= 0 {
		return slices.Delete(items, i, i+1)
	}
	return items
}
