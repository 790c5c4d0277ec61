package trace_test

import (
	"archive/tar"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/trace"
)

// save writes pairs of name and content both to a directory and to an archive.
func save(t *testing.T, pairs ...string) (directory, archive string) {
	t.Helper()
	files := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	directory, archive = t.TempDir(), filepath.Join(t.TempDir(), "trace.tar.gz")
	require.NoError(t, os.CopyFS(directory, files))
	file, err := os.Create(archive)
	require.NoError(t, err)
	packer := gzip.NewWriter(file)
	writer := tar.NewWriter(packer)
	require.NoError(t, writer.AddFS(files))
	require.NoError(t, writer.Close())
	require.NoError(t, packer.Close())
	require.NoError(t, file.Close())
	return directory, archive
}

func TestPlanetLab(t *testing.T) {
	directory, archive := save(t, "day1/b", "5\r\n\r\n7\r\n", "day1/a", "1\n2", "day1/.DS_Store", "\x00", "day10/a", "9\n", "README.md", "Hello")
	for _, root := range []string{directory, archive} {
		vms, err := trace.ReadUsage("planetlab", root+"/day1")
		require.NoError(t, err)
		require.Equal(t, []trace.VM{
			{Name: "a", Interval: 300, Usage: map[string][]float64{"cpu": {1, 2}}},
			{Name: "b", Interval: 300, Usage: map[string][]float64{"cpu": {5, 7}}},
		}, vms)

		_, err = trace.ReadUsage("planetlab", root)
		require.ErrorContains(t, err, "several folders: name one, such as "+root+"/day1")
		_, err = trace.ReadUsage("google", root+"/day1/a")
		require.ErrorContains(t, err, `/day1/a:1: "1" is not a percentage of cpu and one of memory`)
		_, err = trace.ReadUsage("planetlab", root+"/day2")
		require.ErrorContains(t, err, "day2")
	}
}

func TestGoogle(t *testing.T) {
	_, archive := save(t, "jobs/vm_1", "6.5 215\n7 5\n")
	vms, err := trace.ReadUsage("google", archive)
	require.NoError(t, err)
	require.Equal(t, []trace.VM{{Name: "vm_1", Interval: 300, Usage: map[string][]float64{"cpu": {6.5, 7}, "memory": {215, 5}}}}, vms)
}

const bitbrainsHeader = "Timestamp [ms];\tCPU cores;\tCPU capacity provisioned [MHZ];\tCPU usage [MHZ];\tCPU usage [%];\t" +
	"Memory capacity provisioned [KB];\tMemory usage [KB]\r\n"

func TestBitbrains(t *testing.T) {
	directory, _ := save(t,
		"1.csv", bitbrainsHeader+"1000;\t1;\t1000;\t500;\t50;\t1024;\t256\r\n"+
			"1301;\t2;\t2000;\t0;\t0;\t1024;\t0\r\n1301;\t2;\t2000;\t1000;\t50;\t1024;\t512\r\n"+ // a repeat
			"1899;\t0;\t0;\t0;\t0;\t0;\t0\r\n", // a gap, and then switched off
		"2.csv", bitbrainsHeader+"1610;\t1;\t1000;\t1050;\t105;\t1024;\t2048\r\n",
		"3.csv", bitbrainsHeader)
	vms, err := trace.ReadUsage("bitbrains", directory)
	require.NoError(t, err)
	require.Equal(t, []trace.VM{{
		Name: "1", Interval: 300, Demand: cluster.Resources{"cpu": 2, "memory": 1 << 20}, Megahertz: 2000,
		Usage: map[string][]float64{"cpu": {25, 50, 50, 0}, "memory": {25, 50, 50, 0}},
	}, {
		Name: "2", Start: 600, Interval: 300, Demand: cluster.Resources{"cpu": 1, "memory": 1 << 20}, Megahertz: 1000,
		Usage: map[string][]float64{"cpu": {105}, "memory": {200}},
	}}, vms)

	directory, _ = save(t, "1.csv", bitbrainsHeader+"0;1;1;1;1;1;1\n9e10;1;1;1;1;1;1\n")
	_, err = trace.ReadUsage("bitbrains", directory)
	require.ErrorContains(t, err, "its timestamps span")
}

const swf = `; MaxJobs: 99
; MaxProcs: 128
 1   0 -1 100  4 -1 1024 -1 600   -1 1 1 1 -1 -1 -1 -1 -1
 2  10 -1   0 -1 -1   -1  2  -1  512 1 1 1 -1 -1 -1 -1 -1
 3  20 -1  -1  1 -1   -1 -1  -1   -1 5 1 1 -1 -1 -1 -1 -1
 1  30 -1  50  4 -1   -1 -1  -1   -1 2 1 1 -1 -1 -1 -1 -1
`

func TestSWF(t *testing.T) {
	directory, archive := save(t, "good.swf", swf, "short.swf", swf+"5 40 -1 10\n")
	log, err := trace.ReadSWF(archive + "/good.swf")
	require.NoError(t, err)
	require.Equal(t, &trace.Log{Cores: 128, Skipped: 2, Jobs: []trace.Job{
		{Name: "job-1", Runtime: 100, Estimate: 600, Cores: 4, MemoryBytes: 4 << 20},
		{Name: "job-2", Arrives: 10, Cores: 2, MemoryBytes: 1 << 20},
	}}, log)

	_, err = trace.ReadSWF(directory + "/short.swf")
	require.ErrorContains(t, err, "short.swf:7: a job has 18 fields, but this line has 4")
	_, err = trace.ReadSWF(directory)
	require.ErrorContains(t, err, "several logs")
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{swf, "1\n2\n", "1 2\n", bitbrainsHeader + "0;1;1;1;1;1;1\n600;1;1;1;1;1;1\n"} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "trace")
	f.Fuzz(func(t *testing.T, content string) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		for _, kind := range trace.UsageKinds() {
			if vms, err := trace.ReadUsage(kind, path); err == nil {
				require.NotEmpty(t, vms[0].Usage[cluster.CPU])
			}
		}
		if log, err := trace.ReadSWF(path); err == nil {
			require.Positive(t, log.Jobs[0].Cores)
		}
	})
}
