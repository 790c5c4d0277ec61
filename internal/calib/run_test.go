package calib_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/calib"
	"github.com/snugvm/snug/internal/cluster"
)

func TestFoldKeepsTheUnknownUnknown(t *testing.T) {
	exit := cluster.Exit{Attempt: cluster.Attempt{Task: "a", Number: 2}, FinishedAt: time.Unix(100, 0)}
	require.Equal(t, cluster.Run{ID: "snug-a-2", FinishedAt: exit.FinishedAt}, calib.Fold(exit))

	exit.StartedAt, exit.Spec.MemoryBytes = time.Unix(90, 0), 1<<30
	require.Equal(t, cluster.Known(10), calib.Fold(exit).Used.RuntimeSeconds)
	require.Equal(t, cluster.Known(1<<30), calib.Fold(exit).RequestedMemoryBytes)

	exit.Used.RuntimeSeconds = cluster.Known(9.5)
	require.Equal(t, exit.Used, calib.Fold(exit).Used)
}
