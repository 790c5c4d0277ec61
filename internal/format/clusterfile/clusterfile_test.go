package clusterfile_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/clusterfile"
)

const everyKey = `
hosts:
  - name: big
    count: 2
    type: epyc
    capacity: {CPU: 64, memory: 256GiB, network: 10Gbit}
    reserve: {memory: 4GiB}
    power: [120, 400]
    labels: {rack: a}
    state: up
  - {name: old, capacity: {cpu: 24, memory: 96GiB}, cost: 0, state: drain, always_on: true}
vms:
  - {name: db, demand: {cpu: 8, memory: 32GiB}, host: big-1, pinned: true, requires: {rack: a}, demand_on: {epyc: {cpu: 6}}}
  - {name: web, count: 2, demand: {cpu: 2, memory: 870MB}}
  - {name: idle, demand: {cpu: 2, memory: 870MB}, barred: {old: no disk}}
  - {name: none, count: 0, demand: {memory: 0}}
rules:
  - {apart: [web-1, web-2], by: rack}
  - {together: [db, web-1]}
limits: {utilisation: {memory: 90%}, overcommit: {cpu: 4}, moves: 0, spare_hosts: 1}
objective: {watts: 1, moves: 8}
`

func parse(content string) (*clusterfile.File, error) {
	return clusterfile.Parse("c", strings.NewReader(content))
}

func TestRead(t *testing.T) {
	file, err := parse(everyKey)
	require.NoError(t, err)
	big := func(name string) cluster.Host {
		return cluster.Host{
			Name: name, Type: "epyc", Cost: 1, Power: cluster.PowerTable{120, 400}, Labels: map[string]string{"rack": "a"},
			Capacity: cluster.Resources{"cpu": 64, "memory": 256 << 30, "network": 1.25e9}, Reserve: cluster.Resources{"memory": 4 << 30},
		}
	}
	small := cluster.Resources{"cpu": 2, "memory": 870e6}
	require.Equal(t, cluster.Cluster{
		Hosts: []cluster.Host{
			big("big-1"), big("big-2"),
			{Name: "old", Capacity: cluster.Resources{"cpu": 24, "memory": 96 << 30}, State: cluster.HostDrain, AlwaysOn: true},
		},
		VMs: []cluster.VM{
			{
				Name: "db", Demand: cluster.Resources{"cpu": 8, "memory": 32 << 30}, Host: "big-1", Pinned: true,
				Requires: map[string]string{"rack": "a"}, DemandOn: map[string]cluster.Resources{"epyc": {"cpu": 6}},
			},
			{Name: "web-1", Demand: small},
			{Name: "web-2", Demand: small},
			{Name: "idle", Demand: small, Barred: map[string]string{"old": "no disk"}},
		},
		Rules: []cluster.Rule{{Apart: []string{"web-1", "web-2"}, By: "rack"}, {Together: []string{"db", "web-1"}}},
		Limits: cluster.Limits{
			Utilisation: cluster.Resources{"memory": 0.9}, Overcommit: cluster.Resources{"cpu": 4}, Moves: new(0), SpareHosts: 1,
		},
		Objective: &cluster.Objective{Watts: 1, Moves: 8},
	}, file.Cluster)

	vms := file.Cluster.VMs
	require.Equal(t, reflect.ValueOf(vms[1].Demand).Pointer(), reflect.ValueOf(vms[3].Demand).Pointer(), "equal demands share a map")
	require.Equal(t, "4.0 GiB", file.FormatAmount("memory", 4<<30))
	require.Equal(t, "2.5", file.FormatAmount("cpu", 2.5))
}

func TestErrors(t *testing.T) {
	const hosts = "hosts:\n- {name: h, count: 2, capacity: {cpu: 8, memory: 4GiB}, labels: {rack: a}}\n"
	const vms = hosts + "vms: [{name: v, count: 3, demand: {cpu: 1}}]\n"
	for _, c := range []struct{ content, want string }{
		{"vms: []", "c:1: a cluster needs a list of hosts"},
		{hosts + "- {name: g, capacty: {cpu: 1}}", `c:3: hosts: unknown key "capacty": did you mean "capacity"?`},
		{hosts + "- {name: h-2, capacity: {cpu: 1}}", `c:3: name: "h-2" is used twice`},
		{hosts + "- {capacity: {cpu: 1}}", "c:3: hosts: the name is missing"},
		{hosts + "- {name: g}", `c:3: hosts: host "g" has no capacity`},
		{hosts + "- {name: g, capacity: {cpu: -1}}", `c:3: cpu: "-1" is negative`},
		{hosts + "- {name: g, capacity: {cpu: 1, CPU: 2}}", "c:3: CPU: the dimension comes twice"},
		{hosts + "- {name: g, capacity: {cpu: 1}, reserve: {cpu: 2}}", "c:3: reserve: more cpu is kept back"},
		{hosts + "- {name: g, capacity: {cores: 1}, power: [1, 2]}", "c:3: power: watts follow"},
		{hosts + "- {name: g, capacity: {cpu: 1}, state: drian}", `c:3: state: unknown state "drian"`},
		{hosts + "- {name: g, count: 1e12, capacity: {cpu: 1}}", "c:3: count: this makes 1000000000002"},
		{hosts + "- {name: g, count: -1, capacity: {cpu: 1}}", "c:3: count: -1 is negative"},
		{hosts + "vms: [{name: v, demand: {memory: 4096}}]", "c:3: memory: 4096 is a plain number, but 4GiB at c:2 is a size"},
		{hosts + "vms: [{name: v, demand: {memroy: 1GiB}}]", `c:3: memroy: no host has this dimension: did you mean "memory"?`},
		{hosts + "vms: [{name: v}]", `c:3: vms: VM "v" has no demand`},
		{hosts + "vms: [{name: v, demand: {cpu: 1}, host: h}]", `c:3: host: unknown host "h": those with a count are named h-1`},
		{hosts + "vms: [{name: v, demand: {cpu: 1}, pinned: true}]", `c:3: pinned: VM "v" has no host`},
		{hosts + "vms: [{name: v, demand_on: {epyc: {cpu: 1}}}]", `c:3: epyc: unknown host type "epyc"`},
		{hosts + "limits: {utilisation: {cpu: 80}}", "c:3: cpu: must be above 0 and at most 1"},
		{hosts + "limits: {overcommit: {gpu: 2}}", `c:3: gpu: unknown dimension "gpu"`},
		{hosts + "limits: {overcommit: 2}", "c:3: overcommit: expected a mapping"},
		{hosts + "limits: {moves: -1}", "c:3: limits: moves, moves_per_host and spare_hosts cannot be negative"},
		{vms + "rules: [{apart: [v-1, v-4]}]", `c:4: apart: unknown VM "v-4"`},
		{vms + "rules: [{apart: [v-1, v-1]}]", `c:4: apart: "v-1" is named twice`},
		{vms + "rules: [{apart: [v-1], together: [v-2]}]", "c:4: rules: a rule has either"},
		{vms + "rules: [{apart: [v-1, v-2], by: rak}]", `c:4: by: unknown host label "rak"`},
		{vms + "rules:\n- apart: [v-1, v-3]\n- together: [v-1, v-2]\n- together: [v-3, v-2]", `c:5: rules: "v-1" and "v-3" must be apart`},
		{vms + "rules:\n- together: [v-1, v-2]\n- {together: [v-2, v-3], by: rack}\n- {apart: [v-1, v-3], by: rack}", `c:7: rules: "v-1" and "v-3"`},
	} {
		_, err := parse(c.content)
		require.ErrorContains(t, err, c.want, c.content)
	}

	_, err := parse(vms + "rules: [{together: [v-1, v-2], by: rack}, {apart: [v-1, v-2]}]")
	require.NoError(t, err, "two hosts of one rack meet both rules")
}

func TestALongListGivesItsFirstError(t *testing.T) {
	read := func(changes map[int]string) (*clusterfile.File, error) {
		vms := make([]string, 3000)
		for i := range vms {
			vms[i] = cmp.Or(changes[i], fmt.Sprintf(`{"name": "v%d", "demand": {"cpu": %d}}`, i, i))
		}
		return parse(`{"hosts": [{"name": "h", "capacity": {"cpu": 1}}], "vms": [` + strings.Join(vms, ",\n") + "]}")
	}
	file, err := read(nil)
	require.NoError(t, err)
	require.Equal(t, cluster.VM{Name: "v2999", Demand: cluster.Resources{"cpu": 2999}}, file.Cluster.VMs[2999])

	const badName, badDemand = `{"name": "v0", "demand": {}}`, `{"name": "x", "demand": {"cpu": -1}}`
	_, err = read(map[int]string{2000: badName, 2001: badDemand})
	require.ErrorContains(t, err, "c:2001: name")
	_, err = read(map[int]string{2000: badDemand, 2001: badName})
	require.ErrorContains(t, err, "c:2001: cpu")
}

func readTables(t *testing.T, hosts, vms string) (*clusterfile.File, error) {
	t.Helper()
	directory := t.TempDir()
	hostsPath, vmsPath := filepath.Join(directory, "hosts.csv"), filepath.Join(directory, "vms.csv")
	require.NoError(t, os.WriteFile(hostsPath, []byte(hosts), 0o600))
	require.NoError(t, os.WriteFile(vmsPath, []byte(vms), 0o600))
	return clusterfile.ReadTables(hostsPath, vmsPath)
}

func TestTablesMatchTheClusterFile(t *testing.T) {
	want, err := parse(`
hosts:
  - {name: big, count: 2, capacity: {cpu: 64, memory: 1.5TiB, slots: 4}, power: [120.5, 400], labels: {rack: a}, always_on: true}
  - {name: old, capacity: {cpu: 24, memory: 96GiB}, cost: 0.5}
vms:
  - {name: db, demand: {cpu: 0.5, memory: 32GiB}, host: big-1, pinned: true, requires: {rack: a}}`)
	require.NoError(t, err)
	got, err := readTables(t,
		"Our hosts\r\nName;Count;CPU;Memory;Slots;Power;Cost;Label.rack;Always on;Notes\r\n"+
			"big;2;64;1,5 TiB;4;120,5 400;;a;TRUE;new\r\n;;;;;;;;;\r\nold;;24;96GiB;;;0,5;;;\r\n",
		"name,cpu,memory,host,pinned,requires.rack\ndb,0.5,32GiB,big-1,yes,a\n")
	require.NoError(t, err)
	require.Equal(t, want.Cluster, got.Cluster)
	require.Equal(t, want.Units, got.Units)
}

func TestTableErrors(t *testing.T) {
	const hosts = "name,cpu,memory\nh,8,4GiB\n"
	for vms, want := range map[string]string{
		"name,memory\n\nv,4096\n":    "vms.csv:3: memory: 4096 is a plain number",
		"name,cpu,host\nv,1,g\n":     `vms.csv:2: host: unknown host "g"`,
		"name,cpu,pined\n":           `vms.csv:1: unknown column "pined": did you mean "pinned"?`,
		"name,cpu,Memory (GB)\n":     "units go in the cells",
		"name,cpu,CPU\n":             `vms.csv:1: the column "CPU" comes twice`,
		"name,cpu,owner\nv,1,anne\n": `vms.csv:2: owner: "anne" is not an amount`,
	} {
		_, err := readTables(t, hosts, vms)
		require.ErrorContains(t, err, want)
	}
}

func TestWriteKeepsUsage(t *testing.T) {
	file, err := parse(`
hosts: [{name: h, capacity: {cpu: 8}}]
vms: [{name: a, demand: {cpu: 1}, usage: {cpu: [5, 7.5]}}, {name: b, demand: {cpu: 1}}]
simulation: {duration: 1h, usage_interval: 30m}`)
	require.NoError(t, err)
	var written strings.Builder
	require.NoError(t, clusterfile.Write(&written, file))
	again, err := parse(written.String())
	require.NoError(t, err)
	require.Equal(t, file, again)
}

// FuzzRoundTrip checks that whatever is read can be written, and reads back the same.
func FuzzRoundTrip(f *testing.F) {
	f.Add(everyKey)
	f.Add(`{"hosts": [{"name": "h", "capacity": {"d": 1}}], "vms": [{"name": "v", "demand": {"d": 0.1}}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		file, err := parse(content)
		if err != nil {
			require.ErrorAs(t, err, new(*format.Error))
			return
		}
		var first, second strings.Builder
		require.NoError(t, clusterfile.Write(&first, file))
		again, err := parse(first.String())
		require.NoError(t, err)
		require.NoError(t, clusterfile.Write(&second, again))
		require.Equal(t, first.String(), second.String())
		if content == everyKey {
			require.Equal(t, file.Cluster, again.Cluster)
		}
	})
}
