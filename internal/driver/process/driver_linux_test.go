package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/probe"
)

const (
	mib      = 1 << 20
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) {
	Supervise()
	os.Exit(m.Run())
}

// rig is a driver that stops its tasks when the test ends.
type rig struct {
	*Driver
	t testing.TB
}

func newRig(t testing.TB, config Config) *rig {
	t.Helper()
	if config.Dir == "" {
		config.Dir = filepath.Join(t.TempDir(), "private")
	}
	opened, err := New(config)
	require.NoError(t, err)
	r := &rig{opened, t}
	t.Cleanup(func() {
		for _, task := range r.allTasks() {
			task.askToStop()
			<-task.ended
			require.NoError(t, r.Remove(t.Context(), task.job.Attempt))
		}
		require.NoError(t, r.Close())
		if !r.group.IsZero() {
			require.NoDirExists(t, r.group.Memory+r.group.Unified)
		}
	})
	return r
}

func (r *rig) restart() {
	require.NoError(r.t, r.Close())
	var err error
	r.Driver, err = New(r.config)
	require.NoError(r.t, err)
}

// eitherWay runs a test with cgroups, where this user may make them, and without.
func eitherWay(t *testing.T, config Config, test func(*testing.T, *rig)) {
	t.Run("cgroups", func(t *testing.T) { test(t, needCgroups(t, config)) })
	config.NoCgroups = true
	t.Run("proc", func(t *testing.T) { test(t, newRig(t, config)) })
}

func needCgroups(t testing.TB, config Config) *rig {
	r := newRig(t, config)
	if r.group.IsZero() {
		t.Skip("needs the right to make cgroups:", r.notes)
	}
	return r
}

var taskCount atomic.Int64

func command(words ...string) cluster.Start {
	return cluster.Start{
		Attempt: cluster.Attempt{Task: fmt.Sprint("t", taskCount.Add(1)), Number: 1}, User: "ada",
		Request: cluster.Request{Command: words}, Spec: cluster.Spec{CPU: 1, MemoryBytes: 512 * mib},
	}
}

func script(text string) cluster.Start { return command("sh", "-c", text) }

func (r *rig) start(order cluster.Start) cluster.Attempt {
	r.t.Helper()
	require.NoError(r.t, r.Start(r.t.Context(), order))
	return order.Attempt
}

func (r *rig) await(attempt cluster.Attempt, done func(driver.Sighting) bool) (found driver.Sighting) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		views, _ := r.Look(r.t.Context())
		for _, found = range views[0].VMs {
			if found.VM.Attempt == attempt {
				return done(found)
			}
		}
		return false
	}, patience, 5*time.Millisecond)
	return found
}

func (r *rig) end(attempt cluster.Attempt) *driver.End {
	r.t.Helper()
	return r.await(attempt, func(s driver.Sighting) bool { return s.End != nil }).End
}

func (r *rig) output(attempt cluster.Attempt) string {
	output, _ := r.Output(r.t.Context(), attempt, 0, mib)
	return string(output)
}

func (r *rig) awaitOutput(attempt cluster.Attempt, text string) string {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return strings.Contains(r.output(attempt), text) }, patience, 5*time.Millisecond)
	return r.output(attempt)
}

func (r *rig) succeed(order cluster.Start) (*driver.End, string) {
	r.t.Helper()
	end := r.end(r.start(order))
	require.Equal(r.t, cluster.OutcomeSucceeded, end.Outcome, "%s: %s", end.Detail, r.output(order.Attempt))
	return end, r.output(order.Attempt)
}

func requireGone(t *testing.T, output string) {
	t.Helper()
	pids := probe.Text(output).PIDs()
	require.NotEmpty(t, pids)
	for _, pid := range pids {
		require.Eventually(t, func() bool {
			status := probe.ReadText(fmt.Sprintf("/proc/%d/status", pid))
			return status == nil || strings.Contains(string(status), "zombie")
		}, patience, 5*time.Millisecond)
	}
}

func TestOutputAndStatusAreKeptUntilRemoved(t *testing.T) {
	eitherWay(t, Config{}, func(t *testing.T, r *rig) {
		order := script("echo out; echo err >/proc/self/fd/2; touch result $TMPDIR/junk; mkdir -p a/b; chmod 500 a; exit 3")
		end := r.end(r.start(order))
		require.Equal(t, cluster.OutcomeFailed, end.Outcome)
		require.Equal(t, 3, end.Status)

		require.NoError(t, r.Archive(order.Attempt))
		r.start(order)
		require.Empty(t, r.allTasks(), "an attempt starts once")
		require.Equal(t, "out\nerr\n", r.output(order.Attempt))
		require.FileExists(t, filepath.Join(r.scratchDir(order.Attempt), "home", "result"))
		require.NoDirExists(t, filepath.Join(r.scratchDir(order.Attempt), "tmp"))

		require.NoError(t, r.Remove(t.Context(), order.Attempt))
		left, _ := filepath.Glob(r.config.Dir + "/*/*")
		require.Empty(t, left)
		require.Equal(t, 128+int(syscall.SIGSEGV), r.end(r.start(script("kill -SEGV $$"))).Status)
	})
}

func TestAFailedStartSaysWhy(t *testing.T) {
	r := newRig(t, Config{})
	err := r.Start(t.Context(), command("no-such-program"))
	require.ErrorIs(t, err, exec.ErrNotFound)
	require.ErrorContains(t, err, `there is no program "no-such-program" in the task's PATH`)
	require.ErrorContains(t, r.Start(t.Context(), command("/proc/version")), "permission denied")

	for workdir, why := range map[string]string{"/no/such/place": "cannot enter the workdir", "data": "not an absolute path"} {
		order := command("true")
		order.Request.Workdir = workdir
		require.ErrorContains(t, r.Start(t.Context(), order), why)
	}
}

func TestTheEnvironmentIsClean(t *testing.T) {
	t.Setenv("SNUG_TOKEN", "secret")
	order := command("env")
	order.Request.Env = map[string]string{"LC_ALL": "C"}
	_, output := newRig(t, Config{}).succeed(order)
	var names []string
	for line := range strings.Lines(output) {
		name, _, _ := strings.Cut(line, "=")
		names = append(names, name)
	}
	require.Subset(t, names, []string{"HOME", "LC_ALL", "PATH", "SNUG_ATTEMPT", "TMPDIR"})
	require.Subset(t, []string{"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SNUG_ATTEMPT", "SNUG_CHECKPOINT_DIR", "TMPDIR", "USER"}, names)
}

func TestStopEndsTheWholeTree(t *testing.T) {
	eitherWay(t, Config{StopGrace: 50 * time.Millisecond}, func(t *testing.T, r *rig) {
		attempt := r.start(script(`trap "" TERM; (setsid sleep 600 & echo $!); sleep 600 & echo $! $$ ready; wait`))
		pids := r.awaitOutput(attempt, "ready")
		require.NoError(t, r.Stop(t.Context(), cluster.Stop{Attempt: attempt}))
		require.Empty(t, r.end(attempt).Outcome)
		requireGone(t, pids)

		_, pids = r.succeed(script("setsid sleep 600 & echo $!"))
		requireGone(t, pids)
	})
}

func TestATaskOutlivesItsDriver(t *testing.T) {
	eitherWay(t, Config{}, func(t *testing.T, r *rig) {
		running := r.start(script(`trap "echo bye; exit" TERM; echo ready; sleep 600 & wait`))
		ended := r.start(script("exit 7"))
		r.awaitOutput(running, "ready")
		r.restart()
		require.Equal(t, 7, r.end(ended).Status)
		r.await(running, func(s driver.Sighting) bool {
			_, hasCPU := s.Reading.Totals.Get(cluster.MetricCPU)
			memory, _ := s.Reading.Levels.Get(cluster.MetricMemory)
			return hasCPU && memory > 0
		})
		require.NoError(t, r.Stop(t.Context(), cluster.Stop{Attempt: running}))
		require.Contains(t, r.output(running), "bye")
	})
}

func TestATaskWhoseSupervisorDiesIsLostAndEnded(t *testing.T) {
	eitherWay(t, Config{}, func(t *testing.T, r *rig) {
		attempt := r.start(script("sleep 600 & echo $! $$ ready; wait"))
		pids := r.awaitOutput(attempt, "ready")
		supervisor := readSupervisor(r.runningDir(attempt))
		require.Positive(t, supervisor)
		require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
		require.Equal(t, cluster.OutcomeLost, r.end(attempt).Outcome)
		requireGone(t, pids)
	})
}

func TestAnAttemptCutShortAsItBeganIsLost(t *testing.T) {
	r := newRig(t, Config{})
	attempt := command().Attempt
	require.NoError(t, os.Mkdir(r.runningDir(attempt), 0o700))
	r.restart()
	require.Equal(t, cluster.OutcomeLost, r.end(attempt).Outcome)
}

func TestASecondDriverIsRefused(t *testing.T) {
	_, err := New(newRig(t, Config{}).config)
	require.ErrorContains(t, err, "in use by another snug")
}

func TestLongOutputKeepsItsHeadAndTail(t *testing.T) {
	_, output := newRig(t, Config{MaxOutputBytes: 4}).succeed(script("echo head; head -c 100000 /dev/zero; echo tail"))
	require.True(t, strings.HasPrefix(output, "head\n[snug: "+strconv.Itoa(100006-tailBytes)+" bytes"), output[:60])
	require.True(t, strings.HasSuffix(output, "tail\n"))
}

func TestWithoutCgroupsTheHostSaysSo(t *testing.T) {
	views, err := newRig(t, Config{NoCgroups: true}).Look(t.Context())
	require.NoError(t, err)
	require.Contains(t, views[0].Host.Notes, "limits are not enforced: cgroups are turned off")
}
