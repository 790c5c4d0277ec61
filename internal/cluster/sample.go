package cluster

import "time"

// Metric is one thing that a monitor measures. Stores keep these numbers, so add only at the end.
type Metric uint8

// The metrics. In a [Sample] each is a level or a rate, never a lifetime total.
const (
	MetricCPU             Metric = iota // cores
	MetricMemory                        // bytes needed, without page cache
	MetricFootprint                     // bytes held on the host, with page cache
	MetricDiskRead                      // bytes a second
	MetricDiskWrite                     // bytes a second
	MetricDiskOperations                // a second
	MetricNetworkIn                     // bytes a second
	MetricNetworkOut                    // bytes a second
	MetricCPUPressure                   // share of the time that something waited for a CPU
	MetricMemoryPressure                // likewise, for memory
	MetricIOPressure                    // likewise, for I/O
	MetricCacheReferences               // a second
	MetricWatts
	MetricAccelerator       // devices kept busy
	MetricAcceleratorMemory // bytes
	MetricCount
)

var metricNames = [MetricCount]string{
	"cpu", "memory", "footprint", "disk_read", "disk_write", "disk_operations", "network_in", "network_out",
	"cpu_pressure", "memory_pressure", "io_pressure", "cache_references", "watts", "accelerator", "accelerator_memory",
}

func (m Metric) String() string { return metricNames[m] }

// IsRate reports whether the metric is the change per second of a counter that only grows.
func (m Metric) IsRate() bool {
	return m != MetricMemory && m != MetricFootprint && m != MetricAccelerator && m != MetricAcceleratorMemory
}

// Values holds a number for some of the metrics. The rest are unknown.
type Values struct {
	numbers [MetricCount]float64
	known   uint32
}

// Set records the value of a metric.
func (v *Values) Set(metric Metric, value float64) {
	v.numbers[metric] = value
	v.known |= 1 << metric
}

// Get returns the value of a metric and whether it is known.
func (v *Values) Get(metric Metric) (float64, bool) {
	return v.numbers[metric], v.known&(1<<metric) != 0
}

// Sample is what one host or VM used in the interval that ended at a moment.
type Sample struct {
	Host string
	VM   string // empty for the host as a whole
	At   time.Time
	Values
}

// Batch is the samples that a monitor sends in one message. Monitor,
// Incarnation and Counter identify it, so a redelivery can be recognised.
type Batch struct {
	Monitor     string
	Incarnation uint64 // grows each time the monitor starts
	Counter     uint64
	Samples     []Sample
}
