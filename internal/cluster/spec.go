package cluster

// Spec is the size of a task's VM on one type of host.
type Spec struct {
	CPU                   float64 `json:"cpu"`
	MemoryBytes           float64 `json:"memory_bytes"`
	DiskBytes             float64 `json:"disk_bytes"`
	NetworkBytesPerSecond float64 `json:"network_bytes_per_s"`
	// Other holds requested dimensions that snug does not predict, such as gpu.
	Other Resources `json:"other,omitempty"`

	// Runtime is the median run time, and RuntimeBound one that is rarely passed. 0 is unknown.
	Runtime      Seconds `json:"runtime_s"`
	RuntimeBound Seconds `json:"runtime_bound_s"`
}

// Demand returns the room that the spec takes on a host.
func (s Spec) Demand() Resources {
	return s.Other.With(Resources{CPU: s.CPU, Memory: s.MemoryBytes, Disk: s.DiskBytes, Network: s.NetworkBytesPerSecond})
}

// With returns the spec with the given amounts in place of its own.
func (s Spec) With(amounts Resources) Spec {
	for dimension, amount := range amounts {
		switch dimension {
		case CPU:
			s.CPU = amount
		case Memory:
			s.MemoryBytes = amount
		case Disk:
			s.DiskBytes = amount
		case Network:
			s.NetworkBytesPerSecond = amount
		default:
			s.Other = s.Other.With(Resources{dimension: amount})
		}
	}
	return s
}

// Model names the source of a prediction.
type Model string

// The sources of a prediction, from the most particular to the most general.
const (
	ModelImage    Model = "image"    // the image's own net
	ModelHistory  Model = "history"  // the image's first few runs
	ModelCategory Model = "category" // the category's net, from the user's runs
	ModelStarter  Model = "starter"  // the category's net, from the runs that ship with snug
	ModelRequest  Model = "request"  // no prediction: the size that the user asked for
)

// Question asks for the spec of a task.
type Question struct {
	Workload
	// Repeatable tasks can be rerun when a size proves too small, so they get a tighter margin.
	Repeatable bool       `json:"repeatable"`
	HostTypes  []HostType `json:"host_types"`
}

// Prediction answers a [Question].
type Prediction struct {
	Model Model `json:"model"`
	// Runs is how many runs the model rests on.
	Runs int `json:"runs"`
	// Specs holds a spec for each host type that was asked about.
	Specs map[string]Spec `json:"specs"`
	// RetryMemoryBytes are the sizes to try next, ascending, should memory run out.
	RetryMemoryBytes []float64 `json:"retry_memory_bytes,omitempty"`
}
