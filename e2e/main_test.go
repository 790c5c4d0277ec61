// Package e2e tests snug as its users meet it: real commands, as separate processes.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cli"
	"github.com/snugvm/snug/internal/driver/process"
)

// patience is how long anything may take on a busy machine. Nothing waits it out unless it is broken.
const patience = 2 * time.Minute

// TestMain puts this binary on PATH under the name of each command, which saves linking five more.
func TestMain(m *testing.M) {
	process.Supervise()
	run := func(command func() *cobra.Command) func() { return func() { os.Exit(profiled(command())) } }
	testscript.Main(m, map[string]func(){
		"snug": run(cli.Snug), "snug-agent": run(cli.Agent), "snug-placer": run(cli.Placer), "snug-monitor": run(cli.Monitor),
		"nats-server": natsServer,
	})
}

// profiled runs a command, and leaves its CPU and heap profiles in the directory SNUG_TEST_PROFILES, if that is set.
func profiled(command *cobra.Command) int {
	if dir := os.Getenv("SNUG_TEST_PROFILES"); dir != "" {
		name := filepath.Join(dir, fmt.Sprint(command.Name(), "-", os.Getpid()))
		cpu, _ := os.Create(name + ".cpu")
		heap, _ := os.Create(name + ".heap")
		_ = pprof.StartCPUProfile(cpu)
		defer pprof.StopCPUProfile()
		defer func() { _ = pprof.WriteHeapProfile(heap) }()
	}
	return cli.Main(command)
}

// natsServer is nats-server -c FILE.
func natsServer() {
	options, err := server.ProcessConfigFile(os.Args[2])
	if err != nil {
		server.PrintAndDie(err.Error())
	}
	nats, err := server.NewServer(options)
	if err != nil {
		server.PrintAndDie(err.Error())
	}
	nats.ConfigureLogger()
	nats.Start()
	nats.WaitForShutdown()
}

// daemon is a command that runs in the background, and can be started again after it has ended.
type daemon struct {
	t        testing.TB
	dir, log string
	env      []string
	args     []string
	command  *exec.Cmd
}

func startDaemon(t testing.TB, dir string, env []string, args ...string) *daemon {
	d := &daemon{t: t, dir: dir, log: filepath.Join(t.TempDir(), "log"), env: env, args: args}
	d.start()
	t.Cleanup(func() {
		_ = d.stop(syscall.SIGTERM)
		if output := d.output(); t.Failed() {
			t.Logf("%s:\n%s", args, output[max(len(output)-4000, 0):])
		}
	})
	return d
}

func (d *daemon) start() {
	log, err := os.OpenFile(d.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(d.t, err)
	defer log.Close()
	d.command = exec.Command(d.args[0], d.args[1:]...)
	d.command.Dir, d.command.Env, d.command.Stdout, d.command.Stderr = d.dir, append(os.Environ(), d.env...), log, log
	require.NoError(d.t, d.command.Start())
}

// stop signals the daemon and returns how it exited.
func (d *daemon) stop(signal syscall.Signal) error {
	if d.command.ProcessState != nil {
		return nil
	}
	_ = d.command.Process.Signal(signal)
	return d.command.Wait()
}

// kill ends a daemon that must not have ended by itself.
func (d *daemon) kill() {
	d.t.Helper()
	require.ErrorContains(d.t, d.stop(syscall.SIGKILL), "killed", "%s had already ended", d.args)
}

func (d *daemon) output() string {
	data, _ := os.ReadFile(d.log)
	return string(data)
}

func (d *daemon) awaitOutput(text string) {
	d.t.Helper()
	await(d.t, fmt.Sprintf("%s to say %q", d.args[0], text), func() bool { return strings.Contains(d.output(), text) })
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// user runs snug with some environment.
type user struct {
	t   testing.TB
	env []string
}

// try returns what the command printed, with its standard error in the error.
func (u user) try(args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.Command("snug", args...)
	command.Env, command.Stderr = append(os.Environ(), u.env...), &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("snug %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(output), err
}

func (u user) snug(args ...string) string {
	u.t.Helper()
	output, err := u.try(args...)
	require.NoError(u.t, err)
	return output
}

func (u user) refused(want string, args ...string) {
	u.t.Helper()
	_, err := u.try(args...)
	require.ErrorContains(u.t, err, want)
}

// ask runs a command with --json.
func ask[T any](u user, args ...string) (answer T) {
	u.t.Helper()
	require.NoError(u.t, json.Unmarshal([]byte(u.snug(append(args, "--json")...)), &answer))
	return answer
}

func writeFile(t testing.TB, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

// freePorts returns ports that were free a moment ago, all different.
func freePorts(t testing.TB, count int) (ports []int) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}
