package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

var (
	loadHosts    = flag.Int("hosts", 10_000, "how many hosts the load has, each with 10 workloads and 10 tasks queued for it")
	loadMonitors = flag.Int("monitors", 100, "how many monitors, and so NATS connections, speak for them")
	loadServers  = flag.Int("servers", 1, "how many NATS servers carry the load")
	loadRounds   = flag.Duration("rounds", 5*time.Minute, "the time between the placer's rounds of consolidation")
	holdFor      = flag.Duration("hold", 30*time.Second, "how long the load is held")
)

// load is a site whose generated hosts are full, and in which 20 tasks a second end and are replaced.
type load struct {
	*fleet
	client, agentMetrics *api.Client
	submitted            atomic.Int64
}

// BenchmarkLoad is one story, whose parts each run once. The hosts keep reporting throughout.
func BenchmarkLoad(b *testing.B) {
	// This process times the answers, so its own collections should be rare.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	l := newLoad(b)
	for _, part := range []struct {
		name string
		run  func(*testing.B)
	}{{"Fill", l.fill}, {"Hold", l.hold}, {"Submit", l.submit}, {"Queue", l.queue}, {"Status", l.status}, {"Restart", l.restart}} {
		b.Run(part.name, func(b *testing.B) {
			for b.Loop() {
				l.measure(b, part.run)
			}
		})
	}
}

func newLoad(b *testing.B) *load {
	s, token := newSite(b, *loadServers), rand.Text()
	metrics := fmt.Sprint("127.0.0.1:", freePorts(b, 1)[0])
	require.NoError(b, os.WriteFile(filepath.Join(s.dir, "agent", "token"), []byte(token), 0o600))
	s.configure("agent", fmt.Sprintf("  metrics: {listen: %q, token_file: token}", metrics))
	s.configure("placer", fmt.Sprintf("  consolidation: {interval: %gs}", loadRounds.Seconds()))
	s.configure("agent", speaksFor(*loadMonitors)).configure("placer", speaksFor(*loadMonitors)).start()
	l := &load{
		fleet: startFleet(s, *loadMonitors, *loadHosts), client: s.client(s.operator),
		agentMetrics: &api.Client{URL: "http://" + metrics, Token: token, HTTP: http.DefaultClient},
	}
	await(b, "every host to report", l.allHostsUp)
	for i := range 20 {
		l.every(time.Now().Add(time.Duration(i)*time.Second/20), time.Second, func(time.Time) {
			if l.endTask() {
				in := l.submission(1)
				l.insist(func(ctx context.Context) error { _, err := api.Submit.Call(ctx, l.client, in); return err })
			}
		})
	}
	return l
}

func (l *load) submission(tasks int) api.SubmitInput {
	in := api.SubmitInput{Key: rand.Text()}
	for range tasks {
		number := l.submitted.Add(1)
		in.Body.Tasks = append(in.Body.Tasks, cluster.Request{
			Name: fmt.Sprint("task-", number), Command: []string{"solve", "--case", fmt.Sprint(number)}, Resources: workloadSize,
			Workload: cluster.Workload{Category: cluster.Scientific, Image: fmt.Sprint("solver-", number%10), Params: cluster.Params{"cells": {Number: float64(1 + number%997)}}},
		})
	}
	return in
}

// metric reads one line of a daemon's /metrics.
func (l *load) metric(client *api.Client, name string) float64 {
	body, err := client.Do(l.t.Context(), http.MethodGet, "/metrics", nil, nil)
	require.NoError(l.t, err)
	defer body.Close()
	for lines := bufio.NewScanner(body); lines.Scan(); {
		if text, found := strings.CutPrefix(lines.Text(), name+" "); found {
			value, err := strconv.ParseFloat(text, 64)
			require.NoError(l.t, err)
			return value
		}
	}
	l.t.Fatalf("there is no metric %s", name)
	return 0
}

func (l *load) allHostsUp() bool {
	return int(l.metric(l.client, `snug_placer_hosts{state="up"}`)) == len(l.hosts)
}

func (l *load) tasks(state string) int {
	return int(l.metric(l.client, fmt.Sprintf("snug_placer_tasks{state=%q}", state)))
}

// measure runs a part, and reports each process's share of a core in it and its peak memory so far.
func (l *load) measure(b *testing.B, part func(*testing.B)) {
	read := func(pid int) (cpuSeconds float64, status procfs.ProcStatus) {
		process, err := procfs.NewProc(pid)
		require.NoError(b, err)
		stat, err := process.Stat()
		require.NoError(b, err)
		status, err = process.NewStatus()
		require.NoError(b, err)
		return stat.CPUTime(), status
	}
	processes := func() map[string]int {
		return map[string]int{"placer": l.placer.command.Process.Pid, "agent": l.agent.command.Process.Pid, "nats": l.nats[0].command.Process.Pid, "fleet": os.Getpid()}
	}
	began, before := time.Now(), map[int]float64{}
	for _, pid := range processes() {
		before[pid], _ = read(pid)
	}
	part(b)
	for name, pid := range processes() {
		cpuSeconds, status := read(pid)
		b.ReportMetric((cpuSeconds-before[pid])/time.Since(began).Seconds(), name+"-cores")
		b.ReportMetric(float64(status.VmHWM>>20), name+"-peak-MiB")
	}
}

func (l *load) submitInBulk(b *testing.B, tasks int) {
	for ; tasks > 0; tasks -= 1000 {
		_, err := api.Submit.Call(b.Context(), l.client, l.submission(min(tasks, 1000)))
		require.NoError(b, err)
	}
}

func (l *load) fill(b *testing.B) {
	room := tasksPerHost * len(l.hosts)
	l.submitInBulk(b, room)
	await(b, "the hosts to fill", func() bool { time.Sleep(time.Second); return l.tasks("placed") >= room-20 })
	b.ReportMetric(float64(room)/b.Elapsed().Seconds(), "starts/s")
}

// hold reports, for each half of its time, how far the agent and the placer fell behind at worst.
func (l *load) hold(b *testing.B) {
	l.late.Store(0)
	samplesPerSecond := float64(len(l.hosts)*(1+guestsPerHost+tasksPerHost)) / sampleInterval.Seconds()
	for _, half := range []string{"first", "second"} {
		var samples, reports float64
		for end := time.Now().Add(*holdFor / 2); time.Now().Before(end); time.Sleep(time.Second) {
			samples = max(samples, (float64(l.made.Load())-l.metric(l.agentMetrics, "snug_agent_samples_total"))/samplesPerSecond)
			host, err := api.GetHost.Call(b.Context(), l.client, api.HostPath{Name: l.hosts[0].report.Host.Name})
			require.NoError(b, err)
			reports = max(reports, (time.Since(host.LastHeard) - reportInterval).Seconds())
		}
		b.ReportMetric(samples, "samples-behind-s/"+half)
		b.ReportMetric(reports, "reports-behind-s/"+half)
	}
	b.ReportMetric(time.Duration(l.late.Load()).Seconds(), "fleet-late-s")
	require.NotContains(b, l.placer.output(), "slow consumer")
	require.NotContains(b, l.placer.output(), `"msg":"lost"`)
}

// submit has 64 clients each submit one task at a time, with an idempotency key.
func (l *load) submit(b *testing.B) {
	const clients = 64
	each := 2 * len(l.hosts) / clients
	var submitting errgroup.Group
	for range clients {
		submitting.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				_, err = api.Submit.Call(b.Context(), l.client, l.submission(1))
			}
			return err
		})
	}
	require.NoError(b, submitting.Wait())
	b.ReportMetric(float64(clients*each)/b.Elapsed().Seconds(), "submissions/s")
}

func (l *load) queue(b *testing.B) {
	l.submitInBulk(b, 10*len(l.hosts)-l.tasks("waiting"))
	b.ReportMetric(float64(l.tasks("waiting")), "queued")
}

// status asks for one task, and for the first page of the list, at a steady pace that does not wait for answers.
func (l *load) status(b *testing.B) {
	waiting := api.TaskQuery{States: []string{string(cluster.TaskWaiting)}}
	page, err := api.ListTasks.Call(b.Context(), l.client, waiting)
	require.NoError(b, err)
	var asking errgroup.Group
	one, list := make([]time.Duration, 1000), make([]time.Duration, 200)
	timed := func(took *time.Duration, call func() error) {
		began := time.Now()
		asking.Go(func() error { defer func() { *took = time.Since(began) }(); return call() })
	}
	for i, ticks := 0, time.Tick(20*time.Millisecond); i < len(one); i++ {
		<-ticks
		timed(&one[i], func() error {
			_, err := api.GetTask.Call(b.Context(), l.client, api.TaskPath{ID: page.Tasks[i%len(page.Tasks)].ID})
			return err
		})
		if every := len(one) / len(list); i%every == 0 {
			timed(&list[i/every], func() error { _, err := api.ListTasks.Call(b.Context(), l.client, waiting); return err })
		}
	}
	require.NoError(b, asking.Wait())
	reportTimes(b, "task", one)
	reportTimes(b, "list", list)
}

func reportTimes(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, name+"-p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, name+"-p99-ms")
}

func (l *load) restart(b *testing.B) {
	queued := l.tasks("waiting")
	require.NoError(b, l.placer.stop(syscall.SIGTERM))
	began := time.Now()
	l.placer.start()
	await(b, "the placer", func() bool { _, err := api.WhoAmI.Call(b.Context(), l.client, api.None{}); return err == nil })
	require.InEpsilon(b, queued, l.tasks("waiting"), 0.01)
	b.ReportMetric(time.Since(began).Seconds(), "s-to-serve")
	await(b, "every host to report", l.allHostsUp)
	b.ReportMetric(time.Since(began).Seconds(), "s-to-hear-all")
}

// BenchmarkSubmitToStart times from before the HTTP request to the first thing that the task's command does.
func BenchmarkSubmitToStart(b *testing.B) {
	s := newSite(b, *loadServers).start()
	s.addHost("host", "drivers: {process: {sole_user: olga}}")
	client, seen := s.client(s.operator), newWitness(b)
	var times []time.Duration
	for b.Loop() {
		request := seen.task("clock", true, "")
		request.Command, request.Resources = []string{"date", "+%s%N"}, nil
		began := time.Now()
		id := submit(b, client, request)[0].ID
		_, err := api.WaitTasks.Call(b.Context(), client, api.WaitInput{Body: api.Wait{IDs: []string{id}, Timeout: 60}})
		require.NoError(b, err)
		output, err := api.GetOutput.Call(b.Context(), client, api.OutputQuery{AttemptQuery: api.AttemptQuery{TaskPath: api.TaskPath{ID: id}}})
		require.NoError(b, err)
		started, err := strconv.ParseInt(strings.TrimSpace(string(output.Data)), 10, 64)
		require.NoError(b, err)
		times = append(times, time.Unix(0, started).Sub(began))
	}
	reportTimes(b, "start", times)
}
