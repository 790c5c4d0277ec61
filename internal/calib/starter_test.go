package calib_test

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/runs"
	"github.com/snugvm/snug/internal/format/taskfile"
)

func TestTheStarterSetIsItsTaskFilesMeasured(t *testing.T) {
	files, err := filepath.Glob("../../examples/starter/*.yaml")
	require.NoError(t, err)
	var asked, measured []cluster.Workload
	for _, file := range files {
		requests, err := taskfile.Read(file)
		require.NoError(t, err)
		for _, request := range requests {
			asked = append(asked, request.Workload)
		}
	}
	starter, err := runs.Options{}.Parse("starter.csv", bytes.NewReader(calib.StarterCSV))
	require.NoError(t, err)
	counts := make(map[cluster.Category]int)
	for _, run := range starter.Runs {
		measured = append(measured, run.Workload)
		counts[run.Category]++
		require.Equal(t, cluster.OutcomeSucceeded, run.Outcome)
		for _, param := range run.Category.Params() {
			require.Contains(t, run.Params, param.Name, run.ID)
		}
	}
	require.Equal(t, asked, measured)
	for _, category := range cluster.Categories() {
		require.GreaterOrEqual(t, counts[category], 30, category)
	}
}
