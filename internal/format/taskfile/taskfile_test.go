package taskfile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/taskfile"
)

const twoTasks = `
tasks:
  - name: sort
    params: {input_bytes: 2GB, mode: fast}
    command: [sort, -k, 010, 1.50, no, ~]
    env: {RETRIES: 03}
    workdir: data
    resources: {cpu: 2, memory: 1GiB}
    lease: 2h
    deadline: 1d
    priority: -5
    repeatable: false
  - name: lab
    kind: router
    lab: {routers: [{name: a}, {name: b}], links: [{from: a, to: b}]}
defaults:
  image: gnu-sort
  category: big-data
  env: {LC_ALL: C}
  repeatable: true
`

func parse(content string) ([]cluster.Request, error) {
	return taskfile.Parse("/jobs/t.yaml", strings.NewReader(content))
}

func TestRead(t *testing.T) {
	requests, err := parse(twoTasks)
	require.NoError(t, err)
	require.Equal(t, []cluster.Request{{
		Name: "sort",
		Workload: cluster.Workload{
			Category: cluster.BigData, Image: "gnu-sort", Params: cluster.Params{"input_bytes": {Number: 2e9}, "mode": {Text: "fast"}},
		},
		Command: []string{"sort", "-k", "010", "1.50", "no", "~"}, Env: map[string]string{"LC_ALL": "C", "RETRIES": "03"},
		Workdir: "/jobs/data", Resources: cluster.Resources{"cpu": 2, "memory": 1 << 30},
		Lease: 7200, Deadline: 86400, Priority: -5, Repeatable: new(false),
	}, {
		Name: "lab", Workload: cluster.Workload{Category: cluster.BigData, Image: "gnu-sort"}, Kind: cluster.KindRouter,
		Env: map[string]string{"LC_ALL": "C"}, Repeatable: new(true),
		Lab: &cluster.Lab{Routers: []cluster.Router{{Name: "a"}, {Name: "b"}}, Links: []cluster.Link{{From: "a", To: "b"}}},
	}}, requests)
}

func TestErrors(t *testing.T) {
	const first = "tasks:\n- name: a\n  image: i\n  category: web\n  command: [ls]\n"
	for _, c := range []struct{ content, want string }{
		{"tasks: []", ":1: tasks: a task file holds"},
		{first + "  leese: 1h", `:6: tasks: unknown key "leese": did you mean "lease"?`},
		{first + "  kind: kmv", `:6: kind: unknown kind "kmv"`},
		{first + "  resources: {memory: 512}", ":6: resources: memory is 512 bytes"},
		{first + "  params: {n: -1}", `:6: n: "-1" is negative`},
		{first + "  params: {n: .nan}", ":6: n: \".nan\" is not a finite number"},
		{first + "defaults:\n  priority: 9999", ":7: priority: must be between"},
		{first + "- {name: b, image: i, category: web}", ":6: tasks: command: a process needs a program"},
		{first + "- {name: b, image: i, category: web, command: ls -l}", ":6: command: expected a list"},
		{first + "- {name: a, image: i, category: web, command: [ls]}", `:6: name: "a" is also the name of the task on line 2`},
		{first + "- {name: b, image: i, category: cache, command: [ls]}", `:6: category: an earlier task put image "i" in category web`},
	} {
		_, err := parse(c.content)
		require.ErrorContains(t, err, "t.yaml"+c.want, c.content)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(twoTasks)
	f.Fuzz(func(t *testing.T, content string) {
		requests, _ := parse(content)
		for _, request := range requests {
			require.NoError(t, request.Validate())
		}
	})
}
