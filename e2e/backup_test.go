package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABackupTakenWhileRunningRestores(t *testing.T) {
	t.Parallel()
	me, backup := localUser(t), filepath.Join(t.TempDir(), "backup")
	up := startDaemon(t, "", me.env, "snug", "up", "--listen", "127.0.0.1:0")
	up.awaitOutput("snug is up")
	me.snug("run", writeFile(t, "%s", holdTasks("parallel: 1", 10, 20)))
	tasks, runs := me.snug("tasks", "--json"), me.snug("export")

	me.snug("backup", backup)
	me.refused("exists", "backup", backup)
	me.refused("stop its daemon first", "restore", backup)
	me.snug("run", writeFile(t, "%s", holdTasks("parallel: 1", 30)))
	require.NoError(t, up.stop(syscall.SIGTERM))

	me.snug("restore", backup)
	me.snug("check")
	require.Equal(t, tasks, me.snug("tasks", "--json"))
	require.Equal(t, runs, me.snug("export"))

	require.NoError(t, os.Truncate(filepath.Join(backup, "agent", "performance.db"), 20_000))
	me.refused("performance.db is damaged", "check", backup)
	me.refused("performance.db is damaged", "restore", backup)
	require.Equal(t, runs, me.snug("export"))
}
