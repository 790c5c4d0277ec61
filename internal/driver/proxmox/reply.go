package proxmox

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/snugvm/snug/internal/cluster"
)

func decode(reply io.Reader, into any) error {
	return json.UnmarshalRead(reply, into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// number is a number or a boolean, quoted or not. Anything else leaves it unknown.
type number struct{ cluster.Maybe }

func (n *number) UnmarshalJSON(data []byte) error {
	n.Maybe = cluster.Maybe{}
	if string(data) == "true" {
		n.Maybe = cluster.Known(1)
	} else if value, err := strconv.ParseFloat(string(bytes.Trim(data, `"`)), 64); err == nil && value >= 0 {
		n.Maybe = cluster.Known(value)
	}
	return nil
}

func (n number) isSet() bool { return n.Or(0) != 0 }

func (n number) times(other number) cluster.Maybe {
	if !n.IsKnown() || !other.IsKnown() {
		return cluster.Maybe{}
	}
	return cluster.Known(n.Or(0) * other.Or(0))
}

// text is a string, or any other value as it was written.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case 'n':
		*t = ""
	case '"':
		return decode(bytes.NewReader(data), (*string)(t))
	default:
		*t = text(data)
	}
	return nil
}

// property returns a value from a string such as "local:vm-100-disk-0,size=8G".
// The first item may lack its key, and is what a bare key of the caller's stands for.
func (t text) property(key string, bare bool) string {
	for item := range strings.SplitSeq(string(t), ",") {
		if name, value, named := strings.Cut(item, "="); named && name == key {
			return value
		} else if !named && bare {
			return item
		}
	}
	return ""
}

// list splits tags, nodes or resources.
func (t text) list() []string {
	return strings.FieldsFunc(string(t), func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

// printable makes one line of what a server said.
func printable(said string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(said, "?"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

// resource is a row of /cluster/resources: a node, a guest or one node's storage.
// A guest's status and its rows of history have the same fields.
type resource struct {
	Type    string `json:"type"`
	Node    string `json:"node"`
	Status  string `json:"status"`
	HAState string `json:"hastate"`
	Uptime  number `json:"uptime"`

	CPU        number `json:"cpu"` // a share of MaxCPU
	MaxCPU     number `json:"maxcpu"`
	Memory     number `json:"mem"`
	MaxMemory  number `json:"maxmem"`
	HostMemory number `json:"memhost"`
	Disk       number `json:"disk"`
	MaxDisk    number `json:"maxdisk"`

	ID         number `json:"vmid"`
	Name       text   `json:"name"`
	Template   number `json:"template"`
	Lock       string `json:"lock"`
	Tags       text   `json:"tags"`
	NetworkIn  number `json:"netin"`
	NetworkOut number `json:"netout"`
	DiskRead   number `json:"diskread"`
	DiskWrite  number `json:"diskwrite"`

	Storage string `json:"storage"`
	Shared  number `json:"shared"`
}

// The types of guest, as paths and resources name them.
const (
	qemu = "qemu"
	lxc  = "lxc"
)

// memory returns the metric that the row's memory is. Only a container's and a node's leave out page cache.
func (r *resource) memory(resourceType string) (cluster.Metric, cluster.Maybe) {
	switch {
	case resourceType != qemu:
		return cluster.MetricMemory, r.Memory.Maybe
	case r.HostMemory.isSet():
		return cluster.MetricFootprint, r.HostMemory.Maybe
	}
	return cluster.MetricFootprint, r.Memory.Maybe
}

func (r *resource) levels() (levels cluster.Values) {
	setKnown(&levels, cluster.MetricCPU, r.CPU.times(r.MaxCPU))
	metric, amount := r.memory(r.Type)
	setKnown(&levels, metric, amount)
	return levels
}

func (r *resource) totals() (totals cluster.Values) {
	setKnown(&totals, cluster.MetricNetworkIn, r.NetworkIn.Maybe)
	setKnown(&totals, cluster.MetricNetworkOut, r.NetworkOut.Maybe)
	setKnown(&totals, cluster.MetricDiskRead, r.DiskRead.Maybe)
	setKnown(&totals, cluster.MetricDiskWrite, r.DiskWrite.Maybe)
	return totals
}

func setKnown(values *cluster.Values, metric cluster.Metric, amount cluster.Maybe) {
	if value, known := amount.Get(); known {
		values.Set(metric, value)
	}
}
