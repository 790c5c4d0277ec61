package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver/guesttest"
)

var partitions = flag.Int("partitions", 3, "how many times a host is cut off at random")

// hub is the site's address, which exists only in the test's own network namespace.
const hub = "192.0.2.1"

// isolated runs the test again in a new network namespace, and reports whether this is that run.
func isolated(t *testing.T) bool {
	guesttest.Require(t, "ip", "nsenter")
	if os.Getenv("SNUG_TEST_ISOLATED") != "" {
		system(t, "ip link set lo up")
		system(t, "ip address add %s/32 dev lo", hub)
		return true
	}
	t.Parallel()
	again := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$",
		fmt.Sprint("-partitions=", *partitions), fmt.Sprint("-storm-seed=", *stormSeed))
	again.Env, again.SysProcAttr = append(os.Environ(), "SNUG_TEST_ISOLATED=1"), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	output, err := again.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

func system(t testing.TB, format string, args ...any) {
	t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	output, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	require.NoError(t, err, "%s: %s", words, output)
}

// addRemoteHost adds a host in a namespace of its own. Its name is also that of its cable at the hub.
func (s *site) addRemoteHost(number int) (name string) {
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, holder.Start())
	s.t.Cleanup(func() { _, _ = holder.Process.Kill(), holder.Wait() })

	name = fmt.Sprint("host-", number)
	address, inside := fmt.Sprint("192.0.2.", 10+number), fmt.Sprint("nsenter --net --target ", holder.Process.Pid)
	system(s.t, "ip link add %s type veth peer name eth0 netns %d", name, holder.Process.Pid)
	system(s.t, "ip address add %s peer %s dev %s", hub, address, name)
	system(s.t, "%s ip address add %s peer %s dev eth0", inside, address, hub)
	system(s.t, "%s ip link set eth0 up", inside)
	s.setCable(name, "up")
	s.addHost(name, briskHost, strings.Fields(inside)...)
	return name
}

func (s *site) setCable(host, state string) { system(s.t, "ip link set %s %s", host, state) }

func TestAHostThatIsCutOffReturnsWithoutHarm(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := newSiteAt(t, hub, 3).configure("placer", "  lost_after: 5s").start()
	client, seen, first := s.client(s.operator), newWitness(t), s.addRemoteHost(1)
	tasks := submit(t, client,
		seen.task("repeatable", true, until("healed")+"; echo $SNUG_ATTEMPT >> ended"),
		seen.task("unique", false, until("healed")),
		seen.task("brief", false, until("cut")))
	await(t, "the tasks to begin", func() bool { return len(seen.lines("began")) == len(tasks) })
	second := s.addRemoteHost(2)

	t.Log("only the repeatable task starts elsewhere")
	s.setCable(first, "down")
	seen.signal("cut")
	await(t, "a second attempt", func() bool { return len(seen.lines("began")) > len(tasks) })
	require.Equal(t, second, s.operator.awaitState("repeatable", cluster.TaskRunning).Host)
	require.Contains(t, ask[cluster.Task](s.operator, "tasks", "unique").Reason, "waits for the host to return")

	t.Log("on the host's return its stale copy is stopped, and what ended meanwhile is heard of")
	s.setCable(first, "up")
	s.operator.awaitState("brief", cluster.TaskSucceeded)
	await(t, "the stale copy to be stopped", func() bool {
		host, err := api.GetHost.Call(t.Context(), client, api.HostPath{Name: first})
		return err == nil && host.State == cluster.HostUp && host.VMCount == 1
	})
	seen.signal("healed")
	require.Equal(t, 1, s.operator.awaitState("unique", cluster.TaskSucceeded).Attempts)
	repeated := s.operator.awaitState("repeatable", cluster.TaskSucceeded)
	require.Equal(t, []string{repeated.Attempt().String()}, seen.lines("ended"))
}

func TestATaskThatEndsWhileCutOffKeepsItsOutputs(t *testing.T) {
	if !isolated(t) {
		return
	}
	s := newSiteAt(t, hub, 1).configure("placer", "  lost_after: 5s").start()
	client, seen, host := s.client(s.operator), newWitness(t), s.addRemoteHost(1)
	names := map[string]bool{"repeatable": true, "unique": false}
	for name, repeatable := range names {
		request := seen.task(name, repeatable, until("cut")+"; echo done > $HOME/result")
		request.Command[2] = fmt.Sprintf("cd %s; %s", request.Workdir, request.Command[2])
		request.Workdir, request.Outputs = "", []string{"result"}
		submit(t, client, request)
	}
	await(t, "the tasks to begin", func() bool { return len(seen.lines("began")) == len(names) })
	s.setCable(host, "down")
	seen.signal("cut")
	s.operator.awaitState("repeatable", cluster.TaskWaiting)
	s.setCable(host, "up")

	results := t.TempDir()
	for name := range names {
		s.operator.awaitState(name, cluster.TaskSucceeded)
		s.operator.snug("fetch", name, "--outputs", results)
		require.Equal(t, "done\n", readFile(t, results, name, "result"))
	}
}

func TestPartitionsLoseAndRepeatNothing(t *testing.T) {
	if !isolated(t) {
		return
	}
	s, random := newSiteAt(t, hub, 3).configure("placer", "  lost_after: 3s").start(), stormRandom(t)
	hosts := []string{s.addRemoteHost(1), s.addRemoteHost(2), s.addRemoteHost(3)}
	load := startTraffic(s)
	for range *partitions {
		// Work is packed onto few hosts, so cutting one at random would often miss it.
		var busy []cluster.Task
		await(t, "a running task", func() bool {
			page, _ := api.ListTasks.Call(t.Context(), load.client, api.TaskQuery{States: []string{"running"}, Paging: api.Paging{Limit: 1}})
			busy = page.Tasks
			return len(busy) > 0 && busy[0].Host != ""
		})
		s.setCable(busy[0].Host, "down")
		time.Sleep(time.Second + time.Duration(random.Int64N(int64(7*time.Second))))
		s.setCable(busy[0].Host, "up")
	}
	load.audit()
	for _, host := range hosts {
		s.awaitSamples(host)
	}
}
