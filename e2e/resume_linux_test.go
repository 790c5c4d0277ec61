package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

// resumable saves a checkpoint of 16 MiB and waits. Given one, it notes the time and who saved it, and ends.
const resumable = `saved=$SNUG_CHECKPOINT_DIR/state
if [ -d $saved ]; then date +%s%N > resumed; cat $saved/attempt >> resumed; exit; fi
echo $PPID $$ > processes
mkdir $saved.tmp; echo $SNUG_ATTEMPT > $saved.tmp/attempt; head -c 16777216 /dev/urandom > $saved.tmp/data; mv $saved.tmp $saved
`

// resumeElsewhere kills a host's monitor, supervisor and task, and returns
// the time from the host being marked lost to the task going on elsewhere.
func resumeElsewhere(t testing.TB) time.Duration {
	s := newSite(t, 1).configure("placer", "  lost_after: 5s").start()
	doomed, client, seen := s.addHost("doomed", briskHost), s.client(s.operator), newWitness(t)
	task := submit(t, client, seen.task("long", true, resumable+until("never")))[0]
	await(t, "the checkpoint's copy", func() bool {
		return s.hasCheckpoint(task.ID)
	})
	s.addHost("spare", briskHost)

	doomed.kill()
	for _, text := range seen.lines("processes") {
		pid, err := strconv.Atoi(text)
		require.NoError(t, err)
		require.Greater(t, pid, 1)
		// The task may already have gone with its supervisor.
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	require.Equal(t, "spare", s.operator.awaitState("long", cluster.TaskSucceeded).Host)
	resumed := seen.lines("resumed")
	require.Equal(t, cluster.Attempt{Task: task.ID, Number: 1}.String(), resumed[1])

	log, err := api.ListActions.Call(t.Context(), client, api.Paging{})
	require.NoError(t, err)
	lost := slices.IndexFunc(log.Actions, func(action cluster.Action) bool { return action.Verb == "lost" && action.Subject == "doomed" })
	require.GreaterOrEqual(t, lost, 0)
	at, err := strconv.ParseInt(resumed[0], 10, 64)
	require.NoError(t, err)

	doomed.start()
	await(t, "the host to clear away the dead attempt", func() bool {
		running, err := os.ReadDir(filepath.Join(s.dir, "doomed", "process", "running"))
		return err == nil && len(running) == 0
	})
	return time.Unix(0, at).Sub(log.Actions[lost].At)
}

func TestAKilledHostsTaskResumesFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	t.Log("it resumed", resumeElsewhere(t), "after its host was marked lost")
}

func BenchmarkResume(b *testing.B) {
	var worst time.Duration
	for b.Loop() {
		worst = max(worst, resumeElsewhere(b))
	}
	b.ReportMetric(worst.Seconds(), "worst-s-from-lost")
}
