package cluster_test

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func TestABadRequestNamesItsKeyAndCause(t *testing.T) {
	for want, spoil := range map[string]func(*cluster.Request){
		`name: is missing`:                                   func(r *cluster.Request) { r.Name = " " },
		`image: "a\x1b[2J" is not printable`:                 func(r *cluster.Request) { r.Image = "a\x1b[2J" },
		`category: unknown category "bigdata": did you mean`: func(r *cluster.Request) { r.Category = "bigdata" },
		`kind: unknown kind "docker": use one of`:            func(r *cluster.Request) { r.Kind = "docker" },
		`command: a process needs a program`:                 func(r *cluster.Request) { r.Command = nil },
		`env: "A=B" cannot be`:                               func(r *cluster.Request) { r.Env = map[string]string{"A=B": ""} },
		`params: n must be finite`:                           func(r *cluster.Request) { r.Params = cluster.Params{"n": {Number: math.Inf(1)}} },
		`resources: cpu must be finite and not negative`:     func(r *cluster.Request) { r.Resources = cluster.Resources{"cpu": -1} },
		`resources: memory is 512 bytes, under 1 MiB`:        func(r *cluster.Request) { r.Resources = cluster.Resources{"memory": 512} },
		`resources: cpu is 0`:                                func(r *cluster.Request) { r.Resources = cluster.Resources{"cpu": 0} },
		`requires: a label's name or value is missing`:       func(r *cluster.Request) { r.Requires = map[string]string{"rack": ""} },
		`lab: a router task needs a lab`:                     func(r *cluster.Request) { r.Kind = cluster.KindRouter },
		`lab: the link from "a" to "b"`: func(r *cluster.Request) {
			r.Kind, r.Lab = cluster.KindRouter, &cluster.Lab{Routers: []cluster.Router{{Name: "a"}}, Links: []cluster.Link{{From: "a", To: "b"}}}
		},
	} {
		request := cluster.Request{Name: "t", Workload: cluster.Workload{Category: cluster.Web, Image: "i"}, Command: []string{"true"}}
		require.NoError(t, request.Validate())
		spoil(&request)
		require.ErrorContains(t, request.Validate(), want)
	}
}

func TestNearMiss(t *testing.T) {
	known := []string{"memory", "input_bytes", "k", "reads1", "min_length", "input_files"}
	for name, want := range map[string]string{
		"memroy": "memory", "Memory": "memory", "input_byte": "input_bytes", "inputbytes": "input_bytes",
		"memory": "", "n": "", "reads2": "", "output_bytes": "", "max_length": "",
	} {
		meant, _ := cluster.NearMiss(name, known)
		require.Equal(t, want, meant, name)
	}
}

func TestUnknownIsNotZeroInJSON(t *testing.T) {
	used := cluster.Usage{CPUSeconds: cluster.Known(0), RuntimeSeconds: cluster.Known(math.NaN())}
	data, err := json.Marshal(used)
	require.NoError(t, err)
	require.JSONEq(t, `{"cpu_seconds": 0}`, string(data))

	var back cluster.Usage
	require.NoError(t, json.Unmarshal(data, &back))
	require.Equal(t, used, back)
}

func FuzzParseAttempt(f *testing.F) {
	f.Add("snug-1kc3v9a2f-12")
	f.Add("snug-../x-1")
	f.Fuzz(func(t *testing.T, name string) {
		if attempt, ok := cluster.ParseAttempt(name); ok {
			require.Equal(t, name, attempt.String())
			require.NotContains(t, name, "/")
		}
	})
}
