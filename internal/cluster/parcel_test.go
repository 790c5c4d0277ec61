package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
)

func TestPathsOfInputsAndOutputs(t *testing.T) {
	validate := func(request cluster.Request) error {
		request.Name, request.Command, request.Workload = "t", []string{"ls"}, cluster.Workload{Category: cluster.Web, Image: "i"}
		return request.Validate()
	}
	require.NoError(t, validate(cluster.Request{Inputs: []string{"./a/b/", "../b", "/data/c", "."}, Outputs: []string{"a/*.png", "."}}))
	for why, request := range map[string]cluster.Request{
		`would both arrive as "b"`:     {Inputs: []string{"b", "/data/b"}},
		"has no name of its own":       {Inputs: []string{".."}},
		"outside the task's directory": {Outputs: []string{"a/../../b"}},
		"no valid pattern":             {Outputs: []string{"a["}},
		"a path is 1 to":               {Outputs: []string{""}},
		"leave out the workdir":        {Inputs: []string{"a"}, Workdir: "/data"},
		"only a process":               {Outputs: []string{"a"}, Kind: cluster.KindKVM},
		"letters and digits":           {Upload: "../x"},
	} {
		require.ErrorContains(t, validate(request), why)
	}
}
