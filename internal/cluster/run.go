package cluster

import "time"

// Outcome is how one attempt at a task ended.
type Outcome string

// The outcomes of an attempt.
const (
	OutcomeSucceeded   Outcome = "succeeded"
	OutcomeFailed      Outcome = "failed"
	OutcomeOutOfMemory Outcome = "out-of-memory"
	OutcomeCancelled   Outcome = "cancelled"
	OutcomeExpired     Outcome = "expired" // its lease ended, which is how a service finishes
	OutcomeLost        Outcome = "lost"    // its host or its supervisor went away
)

// Usage is what a finished attempt consumed.
type Usage struct {
	RuntimeSeconds  Maybe `json:"runtime_s,omitzero"`
	CPUSeconds      Maybe `json:"cpu_seconds,omitzero"`
	CPUWaitSeconds  Maybe `json:"cpu_wait_seconds,omitzero"`  // in which it was ready to run and had no CPU
	PeakCPU         Maybe `json:"peak_cpu,omitzero"`          // cores, over one sample
	PeakMemoryBytes Maybe `json:"peak_memory_bytes,omitzero"` // without page cache
	DiskReadBytes   Maybe `json:"disk_read_bytes,omitzero"`
	DiskWriteBytes  Maybe `json:"disk_write_bytes,omitzero"`
	DiskOperations  Maybe `json:"disk_operations,omitzero"`
	NetworkBytes    Maybe `json:"network_bytes,omitzero"`
	CacheReferences Maybe `json:"cache_references,omitzero"`
}

// Workload says what a task is, which is all that its prediction may depend on.
type Workload struct {
	Category Category `json:"category"`
	Image    string   `json:"image"`
	Params   Params   `json:"params,omitempty"`
}

// Run is one finished attempt: the predictor's unit of training.
type Run struct {
	// ID is unique among runs, so storing one twice adds nothing.
	ID string `json:"id"`
	Workload
	HostType   string    `json:"host_type,omitempty"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Outcome    Outcome   `json:"outcome"`
	Used       Usage     `json:"used"`
	// RequestedMemoryBytes is what it was given. That says nothing of its need,
	// except as a lower bound when it ran out of memory.
	RequestedMemoryBytes Maybe `json:"requested_memory_bytes,omitzero"`
}

// Exit is a monitor's account of an attempt that has ended.
type Exit struct {
	Attempt Attempt `json:"attempt"`
	Workload
	Host    HostRef `json:"host"`
	Outcome Outcome `json:"outcome"`
	Status  int     `json:"status"`           // exit status; 128 plus the number of a fatal signal
	Detail  string  `json:"detail,omitempty"` // the cause, for people
	// SeenOff means that a lost VM was seen to be off, and so has not merely gone elsewhere.
	SeenOff    bool      `json:"seen_off,omitempty"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at"`
	Spec       Spec      `json:"spec"` // what it had at the end
	Used       Usage     `json:"used"`
}

// HostRef names a host and its type.
type HostRef struct {
	Name string   `json:"name"`
	Type HostType `json:"type"`
}
