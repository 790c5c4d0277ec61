package proxmox

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	pve "github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

// schemaVariable names a JSON file of pve-docs' API schema: its tree of nodes, or each node's info by path.
const schemaVariable = "SNUG_PROXMOX_SCHEMA"

type method struct{ Parameters, Returns shape }

type shape struct {
	Type             string
	Optional         number
	Enum             []text
	Minimum, Maximum number
	MaxLength        number
	Properties       map[string]shape
	Items            *shape
}

type schemaNode struct {
	Path     string
	Info     map[string]method
	Children []schemaNode
}

func readSchema(t *testing.T) map[string]map[string]method {
	if os.Getenv(schemaVariable) == "" {
		t.Skip("set " + schemaVariable + " to the API schema of pve-docs, as JSON")
	}
	content, err := os.ReadFile(os.Getenv(schemaVariable))
	require.NoError(t, err)
	schema := map[string]map[string]method{}
	var nodes []schemaNode
	if json.Unmarshal(content, &nodes) != nil {
		require.NoError(t, json.Unmarshal(content, &schema))
	}
	for i := 0; i < len(nodes); i++ {
		schema[nodes[i].Path], nodes = nodes[i].Info, append(nodes, nodes[i].Children...)
	}
	return schema
}

func TestRequestsAndRepliesFollowTheSchema(t *testing.T) {
	schema := readSchema(t)
	var exchanges []pve.Exchange
	for _, old := range []bool{false, true} {
		r := newRig(t, restartContainers, managed(pve.Object{"rule": "r", "resources": "vm:100,ct:101", "affinity": "negative"}), func(c *pve.Cluster, config *Config) {
			c.KeepReplies, c.Old, c.HAGroups = true, old, []pve.Object{{"group": "g", "nodes": "pve1"}}
			c.Storages = []pve.Object{{"storage": "fast", "type": "rbd"}}
			c.AddContainer(101, "pve3", 1, 1)
			template := c.Guests[9000].Settings
			template["vcpus"], template["balloon"], config.Pool, config.MoveLocalDisks = "1", "512", "snug", true
		})
		r.live(cluster.KindKVM)
		r.live(cluster.KindLXC)
		require.NoError(t, r.History(t.Context(), "week", func(cluster.Series) {}))
		r.With(func(c *pve.Cluster) { c.Hangs = true })
		r.config.TaskTimeout = 1
		require.Error(t, r.move("100-vm", "pve2"))
		exchanges = append(exchanges, r.Exchanges("")...)
	}
	checked := map[string]bool{}
	for _, exchange := range exchanges {
		route := exchange.Method + " " + exchange.Path
		described, found := schema[exchange.Path][exchange.Method]
		if checked[route] = found; !found {
			require.Contains(t, []string{"GET /access/acl", "GET /cluster/ceph/metadata"}, route, "only these may be missing from a cut-down schema")
			continue
		}
		for name, values := range exchange.Parameters {
			parameter, known := described.Parameters.property(name)
			require.True(t, known, "%s takes no %s", route, name)
			parameter.check(t, route+" "+name, values[0])
		}
		for name, parameter := range described.Parameters.Properties {
			inPath := regexp.MustCompile(`\{` + regexp.QuoteMeta(name) + `\}`).MatchString(exchange.Path)
			require.True(t, parameter.Optional.isSet() || inPath || exchange.Parameters.Has(name), "%s needs %s", route, name)
		}
		if exchange.Reply != nil && (exchange.Method == http.MethodGet || described.Returns.Type != "null") {
			var reply any
			require.NoError(t, json.Unmarshal(exchange.Reply, &reply))
			described.Returns.check(t, route, reply)
		}
	}
	t.Logf("%d exchanges on %d routes: %v", len(exchanges), len(checked), checked)
}

var trailingNumber = regexp.MustCompile(`\d+$`)

func (s shape) property(name string) (shape, bool) {
	if property, known := s.Properties[name]; known {
		return property, true
	}
	property, known := s.Properties[trailingNumber.ReplaceAllString(name, "[n]")]
	return property, known
}

// check allows what the real API does in spite of its schema: fields that it does not list, and numbers in quotes.
func (s shape) check(t *testing.T, where string, value any) {
	switch s.Type {
	case "object":
		require.IsType(t, map[string]any{}, value, where)
		fields := value.(map[string]any)
		for name, property := range s.Properties {
			require.True(t, property.Optional.isSet() || fields[name] != nil, "%s lacks %s", where, name)
		}
		for name, field := range fields {
			if property, known := s.property(name); known {
				property.check(t, where+"."+name, field)
			}
		}
	case "array":
		require.IsType(t, []any{}, value, where)
		for _, item := range value.([]any) {
			if s.Items != nil {
				s.Items.check(t, where+"[]", item)
			}
		}
	case "string":
		require.IsType(t, "", value, where)
		require.LessOrEqual(t, float64(len(value.(string))), s.MaxLength.Or(1e9), where)
		if s.Enum != nil {
			require.Contains(t, s.Enum, text(value.(string)), where)
		}
	case "integer", "number", "boolean":
		amount, isNumber := value.(float64)
		if quoted, isText := value.(string); isText {
			parsed, err := strconv.ParseFloat(quoted, 64)
			amount, isNumber = parsed, err == nil
		}
		require.True(t, isNumber && amount >= s.Minimum.Or(0) && amount <= s.Maximum.Or(amount), "%s is %v", where, value)
		require.True(t, s.Type == "number" || amount == float64(int64(amount)) && (s.Type == "integer" || amount <= 1), "%s is %v", where, value)
	}
}
