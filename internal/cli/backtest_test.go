package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBacktest(t *testing.T) {
	save := func(from, to int) string {
		rows := []byte("category,image,runtime_s,peak_memory_bytes,requested_memory_bytes,param.size\n")
		for i := from; i < to; i++ {
			size := 1 + i*7%20
			rows = fmt.Appendf(rows, "big-data,sort,%d,%dGiB,32GiB,%d\n", 600*size, size, size)
		}
		path := filepath.Join(t.TempDir(), "runs.csv")
		require.NoError(t, os.WriteFile(path, rows, 0o600))
		return path
	}
	backtest := func(args ...string) (string, error) {
		var out strings.Builder
		command := Snug()
		command.SilenceUsage, command.SilenceErrors = true, true
		command.SetOut(&out)
		command.SetArgs(append([]string{"backtest"}, args...))
		err := command.ExecuteContext(t.Context())
		return out.String(), err
	}

	out, err := backtest(save(0, 30))
	require.NoError(t, err)
	require.Regexp(t, `(?m)^sort +30 `, out)
	require.Contains(t, out, "which leaves 20.")
	require.Regexp(t, `snug wastes \d+\.\d% of what the requests did`, out)

	out, err = backtest(save(0, 3))
	require.NoError(t, err)
	require.Contains(t, out, "No memory could be judged")

	out, err = backtest(save(41, 42), "--history", save(0, 40), "--batch", "0", "--json")
	require.NoError(t, err)
	var answer struct {
		Runs []struct {
			MemoryBytes []float64 `json:"memory_bytes"`
			Runtime     float64   `json:"runtime_s"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(out), &answer))
	require.Len(t, answer.Runs, 1)
	require.InEpsilon(t, 8.2*(1<<30), answer.Runs[0].MemoryBytes[0], 0.025)
	require.InEpsilon(t, 4800, answer.Runs[0].Runtime, 0.02)

	_, err = backtest(save(0, 3), "--batch", "-1")
	require.ErrorContains(t, err, "--batch must not be negative")
}
