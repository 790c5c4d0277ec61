package router_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/guesttest"
	"github.com/snugvm/snug/internal/driver/router"
)

var attempt = cluster.Attempt{Task: "lab", Number: 1}

func newDriver(t testing.TB, dir string) *router.Driver {
	t.Helper()
	guesttest.Require(t)
	labs, err := router.New(router.Config{Dir: dir})
	require.NoError(t, err)
	return labs
}

func start(t testing.TB, labs *router.Driver, lab cluster.Lab) error {
	t.Helper()
	t.Cleanup(func() {
		if err := labs.Stop(context.WithoutCancel(t.Context()), cluster.Stop{Attempt: attempt}); err != nil {
			require.ErrorIs(t, err, driver.ErrNotFound)
		}
	})
	return labs.Start(t.Context(), cluster.Start{Attempt: attempt, Request: cluster.Request{Kind: cluster.KindRouter, Lab: &lab}})
}

func command(t testing.TB, labs *router.Driver, console, input string) string {
	t.Helper()
	output, err := labs.Command(t.Context(), attempt, console, input)
	require.NoError(t, err)
	return output
}

func awaitPing(t testing.TB, labs *router.Driver, from, to string) {
	t.Helper()
	guesttest.Await(t, func() error {
		if output := command(t, labs, from, "ping "+to); !strings.Contains(output, " 3 received") {
			return errors.New(output)
		}
		return nil
	})
}

func sightings(t testing.TB, labs *router.Driver) []driver.Sighting {
	t.Helper()
	views, err := labs.Look(t.Context())
	require.NoError(t, err)
	return views[0].VMs
}

func TestThreeRoutersLearnRoutesByOSPF(t *testing.T) {
	dir := t.TempDir()
	lab := cluster.Lab{
		Routers: []cluster.Router{{Name: "r1"}, {Name: "r2"}, {Name: "r3"}},
		Links:   []cluster.Link{{From: "r1", To: "r2"}, {From: "r2", To: "r3"}},
	}
	require.NoError(t, start(t, newDriver(t, dir), lab))
	labs := newDriver(t, dir) // as after a restart
	require.NoError(t, start(t, labs, lab), "a repeated order")
	awaitPing(t, labs, "r1", "10.255.0.3")
	require.Contains(t, command(t, labs, "r1", "show ip route ospf"), "O>* 10.255.0.3/32")

	command(t, labs, "r2", "configure\r\ninterface eth1\r\nshutdown\r\n")
	require.NotContains(t, command(t, labs, "r1", "ping 10.255.0.3"), " 3 received")

	seen := sightings(t, labs)[0]
	require.Nil(t, seen.End)
	need, _ := seen.Reading.Levels.Get(cluster.MetricMemory)
	require.Positive(t, need)

	require.ErrorContains(t, labs.Remove(t.Context(), attempt), "still running")
	require.NoError(t, labs.Stop(t.Context(), cluster.Stop{Attempt: attempt}))
	require.Equal(t, &driver.End{}, sightings(t, labs)[0].End)
	_, err := labs.Command(t.Context(), attempt, "r1", "show version")
	require.ErrorContains(t, err, "not running")
	require.NoError(t, labs.Remove(t.Context(), attempt))
	require.Empty(t, sightings(t, labs))
}

func TestARouterHasNothingOfTheHost(t *testing.T) {
	labs := newDriver(t, t.TempDir())
	// Anyone on the host may use this directory, so only the sandbox stands in the way.
	open := t.TempDir()
	require.NoError(t, errors.Join(os.Chmod(open, 0o777), os.Chmod(filepath.Dir(open), 0o777)))
	readable, written := filepath.Join(open, "readable"), filepath.Join(open, "written")
	require.NoError(t, os.WriteFile(readable, []byte("ip route 192.0.2.0/24 blackhole\n"), 0o644))
	require.NoError(t, start(t, labs, cluster.Lab{Routers: []cluster.Router{{Name: "r1", Config: "ip route 198.51.100.0/24 blackhole"}}}))

	for _, input := range []string{
		"copy " + readable + " running-config",
		"configure\nlog file " + written,
		"output file " + written + "\nshow version",
		"--inputfile=" + readable,
	} {
		command(t, labs, "r1", input)
	}
	require.NoFileExists(t, written)
	require.Contains(t, command(t, labs, "r1", "start-shell"), "Unknown command")
	running := command(t, labs, "r1", "show running-config")
	require.Contains(t, running, "198.51.100.0/24")
	require.NotContains(t, running, "192.0.2.0/24")
	require.Contains(t, command(t, labs, "r1", "write memory"), "[OK]")

	var interfaces map[string]any
	require.NoError(t, json.Unmarshal([]byte(command(t, labs, "r1", "show interface json")), &interfaces))
	require.Equal(t, []string{"lo"}, slices.Collect(maps.Keys(interfaces)))

	_, err := labs.Command(t.Context(), attempt, "../r1", "show version")
	require.ErrorContains(t, err, "it has: r1")
}

func TestABadConfigurationNamesItsLine(t *testing.T) {
	labs := newDriver(t, t.TempDir())
	err := start(t, labs, cluster.Lab{Routers: []cluster.Router{{Name: "good"}, {Name: "bad", Config: "router ospf\n netwrok 10.0.0.0/8 area 0\n"}}})
	require.ErrorContains(t, err, "router bad")
	require.ErrorContains(t, err, "line 2")
	require.Equal(t, cluster.ResultFailed, driver.ResultOf(err))
	require.Empty(t, sightings(t, labs))
}
