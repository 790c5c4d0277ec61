package clusterfile

import (
	"io"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// tableSchema says what the columns of a table of hosts or VMs mean.
type tableSchema struct {
	// amounts is the key that a column named after a dimension goes under.
	amounts string
	single  []string
	lists   []string
	// prefixes give the key of a column such as label.rack.
	prefixes map[string]string
}

var (
	hostColumns = tableSchema{
		amounts:  "capacity",
		single:   []string{"name", "count", "type", "cost", "state", "always_on", "on_because", "votes", "speed", "address"},
		lists:    []string{"power", "features", "kinds"},
		prefixes: map[string]string{"capacity": "capacity", "reserve": "reserve", "label": "labels", "labels": "labels"},
	}
	vmColumns = tableSchema{
		amounts:  "demand",
		single:   []string{"name", "count", "host", "pinned", "pinned_because", "kind"},
		lists:    []string{"needs"},
		prefixes: map[string]string{"demand": "demand", "requires": "requires", "variance": "variance", "barred": "barred"},
	}
	measuredDimensions = []string{cluster.CPU, cluster.Memory, cluster.Disk, cluster.Network, cluster.GPU}
)

// ReadTables reads a cluster from a table of hosts and a table of VMs.
func ReadTables(hostsPath, vmsPath string) (*File, error) {
	hosts, err := format.ReadFile(hostsPath, hostColumns.parse)
	if err != nil {
		return nil, err
	}
	if hosts.Len() == 0 {
		hosts.Failf("the table has no hosts")
	}
	r := newReader()
	if r.readHosts(hosts, total(hosts, MaxHosts)); hosts.Err() != nil {
		return nil, hosts.Err()
	}
	vms, err := format.ReadFile(vmsPath, vmColumns.parse)
	if err != nil {
		return nil, err
	}
	if r.readVMs(vms, total(vms, MaxVMs)); vms.Err() != nil {
		return nil, vms.Err()
	}
	return r.File, nil
}

func (s tableSchema) parse(name string, content io.Reader) (format.Value, error) {
	known := slices.Concat(s.single[:1], measuredDimensions, s.single[1:], s.lists)
	table, err := format.NewTable(name, content, known)
	if err != nil {
		return format.Value{}, err
	}
	table.RequireDistinct()
	places := make([]format.Place, len(table.Columns))
	for i, column := range table.Columns {
		prefix, subkey, dotted := strings.Cut(strings.ToLower(table.Header[i]), ".")
		meant, misspelt := cluster.NearMiss(column, known)
		switch {
		case format.IsRemark(column):
		case slices.Contains(s.single, column) || slices.Contains(s.lists, column):
			places[i] = format.Place{Key: column, List: slices.Contains(s.lists, column)}
		case dotted && s.prefixes[prefix] != "" && subkey != "":
			places[i] = format.Place{Key: s.prefixes[prefix], Subkey: subkey}
		case misspelt:
			table.Failf("unknown column %q: did you mean %q? (A dimension of that name is %s.%s.)", table.Header[i], meant, s.amounts, column)
		case dotted || strings.ContainsAny(column, "(["):
			table.Failf("unknown column %.60q: a dimension's column has its plain name, and units go in the cells", table.Header[i])
		default:
			places[i] = format.Place{Key: s.amounts, Subkey: column}
		}
	}
	table.Require("name")
	return table.Document(places)
}
