package runs_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/runs"
)

func parse(t require.TestingT, content string) runs.History {
	history, err := runs.Options{}.Parse("r", strings.NewReader(content))
	require.NoError(t, err)
	return history
}

func ids(history runs.History) (ids []string) {
	for _, run := range history.Runs {
		ids = append(ids, run.ID)
	}
	return ids
}

func withoutIDs(history runs.History) []cluster.Run {
	for i := range history.Runs {
		history.Runs[i].ID = ""
	}
	return history.Runs
}

var known = cluster.Known

const plainCSV = `category,image,host_type,runtime_s,peak_memory_bytes,disk_read_bytes,param.input_bytes,param.Mode
big-data,sort,epyc,1.5,2048,0,1000,fast
big-data,sort,,,,,,none
big-data,sort,,,,,,none
`

func TestCSV(t *testing.T) {
	bare := cluster.Run{
		Workload: cluster.Workload{Category: cluster.BigData, Image: "sort", Params: cluster.Params{"Mode": {Text: "none"}}},
		Outcome:  cluster.OutcomeSucceeded,
	}
	require.Equal(t, []cluster.Run{{
		Workload: cluster.Workload{Category: cluster.BigData, Image: "sort", Params: cluster.Params{"input_bytes": {Number: 1000}, "Mode": {Text: "fast"}}},
		HostType: "epyc", Outcome: cluster.OutcomeSucceeded,
		Used: cluster.Usage{RuntimeSeconds: known(1.5), PeakMemoryBytes: known(2048), DiskReadBytes: known(0)},
	}, bare, bare}, withoutIDs(parse(t, plainCSV)))
}

// Stores hold these IDs, so they must never change.
func TestIDsAreStable(t *testing.T) {
	want := []string{"csv-7618f1e4183b81af1324a76b", "csv-77771dbb5a5ac31a898886ee", "csv-77771dbb5a5ac31a898886ee-2"}
	require.Equal(t, want, ids(parse(t, plainCSV)))
	require.Equal(t, "nextflow-46f7459e5905f5b7e804cb47", ids(parse(t, humanTrace))[0])
	require.Equal(t, "slurm-0670a2f7cd79a509efd40211", ids(parse(t, sacct))[0])

	resaved := "Image;param.Mode;Host type;runtime_s;peak_memory_bytes;disk_read_bytes;param.input_bytes\n" +
		"new;;;1\nsort;fast;epyc;1,50;2KiB;0;1kB\nsort;none;;NA\nsort;none\n"
	require.Equal(t, want, ids(parse(t, resaved))[1:])
}

func TestRowNumbersDoNotMakeTwoFilesRunsTheSame(t *testing.T) {
	january, february := "id,image,runtime_s\n1,a,5\n2,a,5\n", "id,image,runtime_s\n1,a,6\n3,a,5\n"
	require.Equal(t, ids(parse(t, january)), ids(parse(t, january+"3,a,7\n"))[:2])
	for _, id := range ids(parse(t, february)) {
		require.NotContains(t, ids(parse(t, january)), id)
	}
	require.Equal(t, []string{"job-1"}, ids(parse(t, "id,image\njob-1,a\n")))
}

func TestAnyColumnMayBeUnknown(t *testing.T) {
	require.Equal(t, parse(t, "image\na\na\n"), parse(t, "image,id,category,host_type,outcome\na,NA,NA,NA,NA\na,NA,-,null,n/a\n"))
}

func TestOptionsFillWhatTheFileLeavesOut(t *testing.T) {
	options := runs.Options{Category: cluster.Web, HostType: "xeon", ImagePrefix: "shop/"}
	history, err := options.Parse("r", strings.NewReader("image,host_type\na,\nb,epyc\n"))
	require.NoError(t, err)
	require.Equal(t, []cluster.Run{
		{Workload: cluster.Workload{Category: cluster.Web, Image: "shop/a"}, HostType: "xeon", Outcome: cluster.OutcomeSucceeded},
		{Workload: cluster.Workload{Category: cluster.Web, Image: "shop/b"}, HostType: "epyc", Outcome: cluster.OutcomeSucceeded},
	}, withoutIDs(history))
}

func TestDates(t *testing.T) {
	for _, cell := range []string{
		"2024-01-31T14:05:00Z", "2024-01-31T15:05:00+01:00", "2024-01-31 14:05", "31.01.2024 14:05:00",
		"31 Jan 2024 2:05 PM", "1706709900", "1706709900000",
	} {
		require.Equal(t, time.Date(2024, 1, 31, 14, 5, 0, 0, time.UTC), parse(t, "image,finished_at\na,"+cell).Runs[0].FinishedAt, cell)
	}
}

func TestErrors(t *testing.T) {
	for content, want := range map[string]string{
		"category,runtime_s\n":                    "r:1: the header has no column image",
		"image,peak_memory_byte\n":                `r:1: unknown column "peak_memory_byte": did you mean "peak_memory_bytes"?`,
		"image,param.a,param.a\n":                 `r:1: the column "param.a" comes twice`,
		"image,runtime_s\na,1\na,-1\n":            `r:3: runtime_s: "-1" is negative`,
		"image,runtime_s\na,inf\n":                "r:2: runtime_s: \"inf\" is not a finite number",
		"image,runtime_s\n,1\n":                   "r:2: image: is missing",
		"image,category\na,wep\n":                 `r:2: category: unknown category "wep"`,
		"image,category\na,web\na,cache\n":        `r:3: an earlier row put image "a" in category web`,
		"image,id\na,1\nb,1\n":                    `r:3: the id "1" is also on line 2`,
		"image,outcome\na,fine\n":                 `r:2: unknown outcome "fine"`,
		"image,finished_at\na,01/02/2024\n":       `r:2: finished_at: "01/02/2024" is not a date`,
		"task_id\tname\trealtime\n":               "r:1: the header has no column peak_rss",
		"name\tstatus\tpeak_rss\na\tDONE\t1\n":    `r:2: unknown status "DONE"`,
		"JobID|State\n":                           "r:1: the header has no column maxrss",
		"JobID|State|MaxRSS\n7.0|COMPLETED|1K\n":  "r:2: step 7.0 does not follow its job's row",
		"JobID|State|MaxRSS\n7|COMPLETED|large\n": `r:2: MaxRSS: "large" is not an amount`,
	} {
		_, err := runs.Options{}.Parse("r", strings.NewReader(content))
		require.ErrorContains(t, err, want, content)
	}
}

const humanTrace = "task_id\thash\tnative_id\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss\tmemory\n" +
	"1\tab/000001\t11\tQC:ALIGN (a (1))\tCOMPLETED\t0\t2024-01-31 10:00:00.500\t1h 1m\t1h 40s\t150.0%\t1.5 GB\t4 GB\n" +
	"2\tab/000002\t12\tQC:ALIGN (b)\tFAILED\t137\t2024-01-31 10:00:00.500\t2s\t250ms\t-\t-\t4 GB\n" +
	"3\tab/000003\t13\tREPORT\tABORTED\t-\t2024-01-31 10:00:00.500\t-\t-\t-\t-\t-\n"

const rawTrace = `hash,native_id,process,name,status,exit,complete,realtime,%cpu,peak_rss,memory,peak_rss
ab/000001,11,QC:ALIGN,QC:ALIGN (a (1)),CACHED,0,1706698860500,3640000,150.0,1610612736,4294967296,0
ab/000002,12,QC:ALIGN,QC:ALIGN (b),FAILED,137,1706695202500,250,-,0,4294967296,0
ab/000003,13,REPORT,REPORT,RUNNING,-,-,-,-,-,-,-
`

func TestNextflow(t *testing.T) {
	require.Equal(t, ids(parse(t, humanTrace)), ids(parse(t, rawTrace)), "a cached task is the run that it was before")
	align := cluster.Workload{Category: cluster.Scientific, Image: "QC:ALIGN"}
	for _, content := range []string{humanTrace, rawTrace} {
		history := parse(t, content)
		require.Equal(t, runs.SourceNextflow, history.Source)
		require.Equal(t, 1, history.Skipped)
		require.Equal(t, []cluster.Run{{
			Workload: align, Outcome: cluster.OutcomeSucceeded, FinishedAt: time.Date(2024, 1, 31, 11, 1, 0, 5e8, time.UTC),
			Used:                 cluster.Usage{RuntimeSeconds: known(3640), CPUSeconds: known(5460), PeakMemoryBytes: known(1.5 * (1 << 30))},
			RequestedMemoryBytes: known(4 << 30),
		}, {
			Workload: align, Outcome: cluster.OutcomeOutOfMemory, FinishedAt: time.Date(2024, 1, 31, 10, 0, 2, 5e8, time.UTC),
			Used: cluster.Usage{RuntimeSeconds: known(0.25)}, RequestedMemoryBytes: known(4 << 30),
		}}, withoutIDs(history))
	}
}

const sacct = `JobID|JobName|Partition|State|Elapsed|End|TotalCPU|AllocCPUS|NNodes|ReqMem|MaxRSS|MaxDiskRead|SubmitLine
70_1|fold|batch|COMPLETED|1-02:00:03|2024-01-31T14:05:00|01:30.500|4|1|2Gc|||sbatch --wrap "a | b
c"
70_1.batch|batch||COMPLETED|1-02:00:03|2024-01-31T14:05:00|00:01|4|1|2Gc|1024K|0.50M|
70_1.0|fold||COMPLETED|01:00:00|2024-01-31T14:05:00|01:29|4|1|2Gc|3G|1M|
71|"mesh|batch|FAILED|00:00:10|Unknown|00:00:00|8|2|8G|||
71.0|mesh||OUT_OF_MEMORY|00:00:10|Unknown|00:00:00|8|2||0||
72|fold|batch|CANCELLED by 1000|00:00:00|None|00:00:00|0|1|1Gn|||
73|fold|batch|RUNNING|00:10:00|Unknown|00:00:00|1|1|1Gn|||
`

func TestSlurm(t *testing.T) {
	history := parse(t, sacct)
	require.Equal(t, runs.SourceSlurm, history.Source)
	require.Equal(t, 2, history.Skipped)
	require.Equal(t, []cluster.Run{{
		Workload: cluster.Workload{Category: cluster.Scientific, Image: "fold", Params: cluster.Params{"workers": {Number: 4}}},
		HostType: "batch", Outcome: cluster.OutcomeSucceeded, FinishedAt: time.Date(2024, 1, 31, 14, 5, 0, 0, time.UTC),
		Used: cluster.Usage{
			RuntimeSeconds: known(93603), CPUSeconds: known(90.5), PeakMemoryBytes: known(3 << 30), DiskReadBytes: known(1.5 * (1 << 20)),
		},
		RequestedMemoryBytes: known(8 << 30),
	}, {
		Workload: cluster.Workload{Category: cluster.Scientific, Image: `"mesh`, Params: cluster.Params{"workers": {Number: 8}}},
		HostType: "batch", Outcome: cluster.OutcomeOutOfMemory, Used: cluster.Usage{RuntimeSeconds: known(10)}, RequestedMemoryBytes: known(4 << 30),
	}}, withoutIDs(history))
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	text := rapid.OneOf(rapid.StringMatching(`[=+@'",;|éz-]{1,5}`), rapid.SampledFrom([]string{"NA", "none", "007", "2GB", "1,5"}))
	maybe := rapid.OneOf(rapid.Just(cluster.Maybe{}), rapid.Map(rapid.Float64Range(0, 1e15), known))
	param := rapid.OneOf(
		rapid.Map(text, func(text string) cluster.Param { return cluster.Param{Text: text} }),
		rapid.Map(rapid.Float64Range(0, 1e15), func(number float64) cluster.Param { return cluster.Param{Number: number} }))
	rapid.Check(t, func(t *rapid.T) {
		written := make([]cluster.Run, rapid.IntRange(1, 5).Draw(t, "runs"))
		for i := range written {
			written[i] = cluster.Run{
				ID: fmt.Sprint(text.Draw(t, "id"), "-", i),
				Workload: cluster.Workload{
					Category: cluster.Web, Image: text.Draw(t, "image"),
					Params: rapid.MapOfN(rapid.StringMatching(`[a-cA]`), param, 1, 3).Draw(t, "params"),
				},
				HostType: text.Draw(t, "host type"), Outcome: cluster.OutcomeOutOfMemory,
				FinishedAt:           time.Unix(0, rapid.Int64Min(0).Draw(t, "finished")).UTC(),
				Used:                 cluster.Usage{RuntimeSeconds: maybe.Draw(t, "runtime"), PeakCPU: maybe.Draw(t, "cpu")},
				RequestedMemoryBytes: maybe.Draw(t, "requested"),
			}
		}
		var saved strings.Builder
		require.NoError(t, runs.WriteCSV(&saved, written))
		require.Equal(t, written, parse(t, saved.String()).Runs)
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{plainCSV, humanTrace, rawTrace, sacct} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		history, _ := runs.Options{}.Parse("r", strings.NewReader(content))
		for _, run := range history.Runs {
			require.NoError(t, run.Validate())
			require.NotEmpty(t, run.ID)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	var content strings.Builder
	content.WriteString("category,image,host_type,runtime_s,cpu_seconds,peak_memory_bytes,requested_memory_bytes,param.input_bytes\n")
	const rows = 100_000
	for i := range rows {
		fmt.Fprintf(&content, "scientific,step-%d,epyc,%d.25,%d.5,%d,4294967296,%d\n", i%500, i%900, i%700, 1000*i, 777*i)
	}
	b.SetBytes(int64(content.Len()))
	for b.Loop() {
		require.Len(b, parse(b, content.String()).Runs, rows)
	}
}
