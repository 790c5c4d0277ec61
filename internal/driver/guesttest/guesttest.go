// Package guesttest gives tests real machines: a tiny Linux guest, libvirt
// hosts in namespaces of their own, and emulated BMCs that switch those hosts.
//
// All of it needs root and the Debian packages in .ci/packages, and runs only
// when SNUG_TEST_SYSTEM=1. Nothing is downloaded, nothing listens beyond
// loopback, and everything is removed when the test ends.
package guesttest

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long to wait for an emulated guest on a loaded machine.
const Patience = 2 * time.Minute

// Require skips the test unless SNUG_TEST_SYSTEM=1, and then fails it unless
// it runs as root on Linux and finds the programs.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	if os.Getenv("SNUG_TEST_SYSTEM") != "1" {
		t.Skip("needs root and the packages in .ci/packages: set SNUG_TEST_SYSTEM=1 to run it")
	}
	require.True(t, runtime.GOOS == "linux" && os.Geteuid() == 0, "SNUG_TEST_SYSTEM=1 needs root on Linux")
	for _, program := range programs {
		_, err := exec.LookPath(program)
		require.NoError(t, err, "install the packages in .ci/packages")
	}
}

// Await polls check until it returns nil, and fails with its last error after [Patience].
func Await(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			require.NoError(t, err, "still so after %v", Patience)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// openDir makes a temporary directory that is short enough to hold sockets and
// that the users of a container can pass through. t.TempDir is neither.
func openDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "snug") //nolint:usetesting // see above
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o711))
	return dir
}

// shell runs a script with arguments, and fails the test if any line of it fails.
func shell(t testing.TB, script string, arguments ...string) {
	t.Helper()
	output, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, arguments...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
