package guesttest_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/driver/guesttest"
)

func TestTheGuestHasCgroupV2(t *testing.T) {
	if !guesttest.InGuest() {
		guesttest.BootTests(t, t.Name())
		return
	}
	controllers, err := os.ReadFile("/sys/fs/cgroup/cgroup.controllers")
	require.NoError(t, err)
	require.Contains(t, string(controllers), "memory")
}

func TestTicksIgnoresAnUnfinishedLine(t *testing.T) {
	require.Equal(t, []int{9, 10}, guesttest.Ticks([]byte("tick 9\r\nnoise\r\ntick 10\r\ntick 1")))
}
