package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportAndExport(t *testing.T) {
	directory := t.TempDir()
	save := func(name, content string) string {
		path := filepath.Join(directory, name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	snug := func(args ...string) (string, error) {
		var out strings.Builder
		command := Snug()
		command.SilenceUsage, command.SilenceErrors = true, true
		command.SetOut(&out)
		command.SetArgs(append(args, "--data", filepath.Join(directory, "data")))
		err := command.ExecuteContext(t.Context())
		return out.String(), err
	}
	succeed := func(args ...string) string {
		out, err := snug(args...)
		require.NoError(t, err)
		return out
	}
	added := func(paths ...string) (counts []int) {
		var answer struct{ Files []importedFile }
		require.NoError(t, json.Unmarshal([]byte(succeed(append([]string{"import", "--json"}, paths...)...)), &answer))
		for _, file := range answer.Files {
			counts = append(counts, file.New)
		}
		return counts
	}
	trace := save("trace.txt", "hash\tname\tstatus\trealtime\tpeak_rss\n"+
		"aa/1\tALIGN (a)\tCOMPLETED\t1m\t1 GB\naa/2\tALIGN (b)\tCOMPLETED\t2m\t1.2 GB\n")
	table := save("runs.csv", "category,image,peak_memory_bytes\nweb,shop,1GiB\nweb,shop,1GiB\n")

	config := succeed("export", "--format", "nextflow", trace, trace)
	require.Contains(t, config, "withName: 'ALIGN' {\n        // runs: 2,")
	require.NoDirExists(t, filepath.Join(directory, "data"))

	_, err := snug("import", trace, save("bad.csv", "image,runtime_s\na,-1\n"))
	require.ErrorContains(t, err, "bad.csv:2: runtime_s")
	_, err = snug("import", table, save("other.csv", "category,image\ncache,shop\n"))
	require.ErrorContains(t, err, `other.csv: an earlier file put image "shop" in category web`)
	require.Equal(t, []int{2, 2, 0}, added(trace, table, trace))

	exported := succeed("export")
	require.Equal(t, succeed("export", trace, table), exported)
	require.Equal(t, []int{0, 0}, added(save("exported.csv", exported), table))
	require.Equal(t, config, succeed("export", "--format", "nextflow"))
}
