package agent

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/robfig/cron/v3"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/store"
	"github.com/snugvm/snug/internal/store/performance"
)

var quiet = slog.New(slog.DiscardHandler)

// rig is an agent on a NATS server of its own, with a connection to ask it through.
type rig struct {
	testing.TB
	*Agent
	dir          string
	server       *bus.Server
	own, visitor *bus.Conn
	registry     *prometheus.Registry
}

func newRig(t testing.TB, dir string) *rig {
	t.Helper()
	server, err := bus.StartServer(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	r := &rig{TB: t, dir: dir, server: server}
	r.visitor = r.connect("visitor")
	r.begin()
	t.Cleanup(r.end)
	return r
}

func (r *rig) connect(name string) *bus.Conn {
	conn, err := r.server.Connect(name, quiet)
	require.NoError(r, err)
	r.Cleanup(conn.Close)
	return conn
}

func (r *rig) begin() {
	var err error
	r.own, r.registry = r.connect("agent"), prometheus.NewRegistry()
	speakers := bus.Speakers{"visitor": {"a"}}
	for i := range fleetMonitors {
		speakers[fmt.Sprint("monitor-", i)] = []string{"host-*"}
	}
	r.Agent, err = Start(r.Context(), Config{Dir: r.dir, SpeaksFor: speakers, Log: quiet, Metrics: r.registry}, r.own)
	require.NoError(r, err)
}

func (r *rig) end() {
	require.NoError(r, r.Close())
	r.own.Close()
}

// metric sums a counter or gauge over its labels.
func (r *rig) metric(name string) (sum float64) {
	families, err := r.registry.Gather()
	require.NoError(r, err)
	for _, family := range families {
		if family.GetName() == "snug_agent_"+name {
			for _, metric := range family.GetMetric() {
				sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
	}
	return sum
}

func ask[M, R any](r *rig, topic bus.Topic[M, R], message M) R {
	r.Helper()
	reply, err := topic.Ask(r.Context(), r.visitor, message)
	require.NoError(r, err)
	return reply
}

func refused[M, R any](r *rig, topic bus.Topic[M, R], message M, cause string) {
	r.Helper()
	_, err := topic.Ask(r.Context(), r.visitor, message)
	require.ErrorAs(r, err, new(*bus.Refusal))
	require.ErrorContains(r, err, cause)
}

func (r *rig) export(scope cluster.Scope) (runs []cluster.Run) {
	for request := (bus.PageRequest{Scope: scope}); ; {
		page := ask(r, bus.ExportRuns, request)
		runs = append(runs, page.Items...)
		if request.Cursor = page.Next; page.Next == "" {
			return runs
		}
	}
}

var sortImage = cluster.Scope{Image: "sort"}

func sorting(inputBytes float64) cluster.Workload {
	return cluster.Workload{Category: cluster.BigData, Image: "sort", Params: cluster.Params{"input_bytes": {Number: inputBytes}}}
}

// sortExit is that of a program which needs twice its input in memory.
func sortExit(number int) cluster.Exit {
	inputBytes := float64(1+number*7%13) * 1e8
	return cluster.Exit{
		Attempt:    cluster.Attempt{Task: fmt.Sprint("t", number), Number: 1},
		Workload:   sorting(inputBytes),
		Host:       cluster.HostRef{Name: "a", Type: cluster.HostType{Name: "epyc"}},
		Outcome:    cluster.OutcomeSucceeded,
		FinishedAt: time.Unix(int64(1e9+number), 0).UTC(),
		Used:       cluster.Usage{RuntimeSeconds: cluster.Known(inputBytes / 1e8), PeakMemoryBytes: cluster.Known(2 * inputBytes)},
	}
}

var sortQuestion = []cluster.Question{{Workload: sorting(5e8), Repeatable: true, HostTypes: []cluster.HostType{{Name: "epyc"}}}}

func TestExitsTeachAtOnceAndOutliveARestart(t *testing.T) {
	r := newRig(t, t.TempDir())
	for number := range 10 {
		ask(r, bus.AgentExits, sortExit(number))
		ask(r, bus.AgentExits, sortExit(number))
		require.Equal(t, number+1, ask(r, bus.Predict, sortQuestion)[0].Prediction.Runs)
	}
	ask(r, bus.Train, sortImage)
	r.end()
	r.begin()
	prediction := ask(r, bus.Predict, sortQuestion)[0].Prediction
	require.Equal(t, cluster.ModelImage, prediction.Model)
	require.InDelta(t, 1.5e9, prediction.Specs["epyc"].MemoryBytes, 0.5e9)
	trained := ask(r, bus.ModelDetail, sortImage)
	require.NotEmpty(t, trained.Trials)

	r.end()
	r.begin()
	ask(r, bus.AgentExits, sortExit(0))
	require.Equal(t, prediction, ask(r, bus.Predict, sortQuestion)[0].Prediction)
	require.Equal(t, []cluster.ModelStatus{trained.ModelStatus}, ask(r, bus.Models, bus.PageRequest{Scope: sortImage}).Items)
}

func TestExitsThatComeTogetherAreEachStoredOnce(t *testing.T) {
	r := newRig(t, t.TempDir())
	var senders errgroup.Group
	for number := range 400 {
		senders.Go(func() error {
			_, err := bus.AgentExits.Ask(t.Context(), r.visitor, sortExit(number/2))
			return err
		})
	}
	require.NoError(t, senders.Wait())
	require.Len(t, r.export(cluster.Scope{}), 200)
	require.Equal(t, 200, ask(r, bus.ModelDetail, sortImage).Runs)
	require.Equal(t, 200.0, r.metric("runs_total"))
}

func TestRollingBackOutlivesARestart(t *testing.T) {
	r := newRig(t, t.TempDir())
	ask(r, bus.AgentExits, sortExit(0))
	refused(r, bus.RollBack, sortImage, "no earlier model")
	refused(r, bus.Train, sortImage, "needs 10 runs")
	for number := 1; !ask(r, bus.ModelDetail, sortImage).CanRollBack; number++ {
		require.Less(t, number, 200)
		ask(r, bus.AgentExits, sortExit(number))
		if number%10 == 9 {
			ask(r, bus.Train, sortImage)
		}
	}
	ask(r, bus.Train, sortImage)
	r.end()
	r.begin()
	newer := ask(r, bus.ModelDetail, sortImage).TrainedAt
	older := ask(r, bus.RollBack, sortImage).TrainedAt
	require.True(t, older.Before(newer))
	r.end()
	r.begin()
	require.Equal(t, older, ask(r, bus.ModelDetail, sortImage).TrainedAt)
}

func TestAnImageStaysInItsCategory(t *testing.T) {
	r := newRig(t, t.TempDir())
	ask(r, bus.Admit, []cluster.Workload{sorting(1)})
	// A backup shows what is on disk at this moment.
	r = newRig(t, r.backUp())
	other, moved := cluster.Workload{Category: cluster.Web, Image: "nginx"}, cluster.Workload{Category: cluster.Web, Image: "sort"}
	refused(r, bus.Admit, []cluster.Workload{moved}, `"sort" is in category big-data`)
	refused(r, bus.ImportRuns, []cluster.Run{{ID: "1", Workload: other}, {ID: "2", Workload: moved}}, `"sort" is in category big-data`)
	require.Empty(t, r.export(cluster.Scope{}))
	require.Contains(t, ask(r, bus.Predict, []cluster.Question{{Workload: moved}})[0].Refusal, "big-data")
}

func (r *rig) backUp() (dir string) {
	var copied bytes.Buffer
	require.NoError(r, bus.CopyBackup(r.Context(), r.visitor, &copied))
	path := filepath.Join(r.TempDir(), performance.FileName)
	require.NoError(r, os.WriteFile(path, copied.Bytes(), 0o600))
	require.NoError(r, performance.Check(path))
	return filepath.Dir(path)
}

func TestImportedRunsComeBackFromExportAndBackup(t *testing.T) {
	r := newRig(t, t.TempDir())
	runs := make([]cluster.Run, 6000)
	for i := range runs {
		runs[i] = cluster.Run{ID: fmt.Sprintf("%0250d", i/2), Workload: sorting(1), Outcome: cluster.OutcomeFailed}
		runs[i].Image = []string{"sort", "grep"}[i%2]
	}
	for _, want := range []int{len(runs), 0} {
		added := 0
		for chunk := range bus.Chunks(runs) {
			added += ask(r, bus.ImportRuns, chunk)
		}
		require.Equal(t, want, added)
	}
	require.Len(t, r.export(sortImage), len(runs)/2)
	require.Empty(t, r.export(cluster.Scope{Category: cluster.Web}))
	require.Equal(t, runs, newRig(t, r.backUp()).export(cluster.Scope{}))

	// Closing does not wait for a reader who has left.
	require.False(t, ask(r, bus.Backup, bus.BackupRequest{}).Last)
}

func TestBadRequestsAreRefused(t *testing.T) {
	r := newRig(t, t.TempDir())
	ask(r, bus.Admit, []cluster.Workload{sorting(1)})
	refused(r, bus.AgentExits, cluster.Exit{Workload: sorting(1)}, "not an attempt")
	refused(r, bus.AgentExits, cluster.Exit{Attempt: sortExit(0).Attempt}, "image: is missing")
	refused(r, bus.ImportRuns, []cluster.Run{{Workload: sorting(1)}}, "ID is missing")
	refused(r, bus.ImportRuns, []cluster.Run{{ID: "x", Workload: sorting(-1)}}, "not negative")
	refused(r, bus.Train, cluster.Scope{Image: "sorts"}, `did you mean "sort"`)
	refused(r, bus.Train, cluster.Scope{Category: cluster.Web, Image: "sort"}, "has no image")
	refused(r, bus.Models, bus.PageRequest{Scope: cluster.Scope{Category: "webs"}}, `did you mean "web"`)
	refused(r, bus.ExportRuns, bus.PageRequest{Cursor: "-1"}, "cursor")
	refused(r, bus.History, cluster.SeriesQuery{Metrics: []string{"heat"}}, "unknown metric")
}

func TestStartRefusesWhatCannotWork(t *testing.T) {
	r := newRig(t, t.TempDir())
	for cause, config := range map[string]Config{
		store.ErrLocked.Error(): {Dir: r.dir},
		ErrSecondAgent.Error():  {Dir: t.TempDir()},
		"needs a directory":     {},
		"5 fields":              {Dir: r.dir, Schedule: "nightly"},
		"never comes":           {Dir: r.dir, Schedule: "0 3 30 2 *"},
		"at least 1 MiB":        {Dir: r.dir, Retention: performance.Retention{MaxBytes: 10}},
		"at least an hour":      {Dir: r.dir, Retention: performance.Retention{MaxAge: 90}},
	} {
		_, err := Start(t.Context(), config, r.visitor)
		require.ErrorContains(t, err, cause)
	}
}

func TestAMissedNightIsCaughtUpOnce(t *testing.T) {
	r := newRig(t, t.TempDir())
	for number := range 10 {
		ask(r, bus.AgentExits, sortExit(number))
	}
	ask(r, bus.Train, cluster.Scope{})
	lastWeek := time.Now().AddDate(0, 0, -7)
	r.end()
	stopped, err := performance.Open(filepath.Join(r.dir, performance.FileName))
	require.NoError(t, err)
	require.NoError(t, stopped.SetLastTraining(lastWeek))
	require.NoError(t, stopped.Close())
	r.begin()
	var caughtUp time.Time
	require.Eventually(t, func() bool {
		caughtUp, _ = r.store.LastTraining()
		return caughtUp.After(lastWeek)
	}, time.Minute, 5*time.Millisecond)
	trainings := r.metric("trainings_total")
	require.Positive(t, trainings)

	schedule, err := cron.ParseStandard(DefaultSchedule)
	require.NoError(t, err)
	require.NoError(t, r.trainIfOwed(schedule, schedule.Next(caughtUp).Add(-time.Millisecond)))
	require.Equal(t, trainings, r.metric("trainings_total"))
}

func TestSamplesSentWhileTheAgentIsAwayReachHistoryOnce(t *testing.T) {
	r := newRig(t, t.TempDir())
	r.end()
	sample := cluster.Sample{Host: "a", At: time.Now()}
	sample.Set(cluster.MetricCPU, 1.5)
	anothers := sample
	anothers.Host = "b"
	batch, err := cluster.Batch{Monitor: "visitor", Samples: []cluster.Sample{sample, anothers}}.MarshalBinary()
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, bus.PublishSamples(t.Context(), r.visitor, batch))
	}
	r.begin()
	require.Eventually(t, func() bool { return r.metric("samples_total") >= 2 }, time.Minute, 5*time.Millisecond)
	series := ask(r, bus.History, cluster.SeriesQuery{}).Series
	require.Len(t, series, 1, "a monitor speaks only for its own hosts")
	require.Equal(t, map[string][]cluster.Maybe{"cpu": {cluster.Known(1.5)}}, series[0].Mean)
}
