package control

import "github.com/snugvm/snug/internal/cluster"

// Consolidation says how VMs are moved and hosts powered.
type Consolidation struct{}

func (*Consolidation) validate() error { return nil }

// ConsolidationRecord is what consolidation keeps across restarts.
type ConsolidationRecord struct{}

// HostPolicy is what the operator allows for one host.
type HostPolicy struct{}

// hostNotes and vmNotes are what the consolidator remembers of each host and VM.
type (
	hostNotes struct{}
	vmNotes   struct{}
)

type consolidator struct{ *books }

func newConsolidator(b *books) *consolidator { return &consolidator{b} }

// observe sees every event, after the books have taken it in.
func (c *consolidator) observe(cluster.Event) {}

// decide runs at the end of every step.
func (c *consolidator) decide() {}

// wake asks for a host that is off, because a task is waiting for it.
func (c *consolidator) wake(*host, string) {}

func (c *consolidator) record() ConsolidationRecord { return ConsolidationRecord{} }

func (c *consolidator) restore(ConsolidationRecord) {}
