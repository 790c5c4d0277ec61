package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/demo"
	"github.com/snugvm/snug/internal/placer"
	"github.com/snugvm/snug/internal/store/ledger"
)

const maxDemoHosts = 10_000

// upDemo runs the real daemons on simulated hosts. It reads neither the user's settings nor their data.
func upDemo(command *cobra.Command, hosts int) (err error) {
	if hosts < 1 || hosts > maxDemoHosts {
		return fmt.Errorf("--demo-hosts must be from 1 to %d", maxDemoHosts)
	}
	dir, err := os.MkdirTemp("", "snug-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	simulated := demo.New(hosts)
	c := demoConfig(simulated, dir)
	c.Placer.Listen, c.log = command.Flag("listen").Value.String(), slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
	if err := allowPower(c, simulated.Hosts); err != nil {
		return err
	}
	ctx := command.Context()
	s, err := startSystem(ctx, c, placer.AllTasks)
	if err != nil {
		return err
	}
	// Nothing is kept, so nothing is wound down.
	defer func() { err = errors.Join(err, s.release()) }()
	crowd, err := newDemoCrowd(ctx, s.client(), hosts)
	if err == nil {
		err = s.announce(command, dir, "A simulated cluster is up at %s. Nothing of it is kept.\nOther commands reach it with --data %s.")
	}
	for err == nil {
		err = crowd.submit(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// demoConfig has things happen in seconds that otherwise take minutes.
func demoConfig(simulated *demo.Driver, dir string) *config {
	const hostsASecond = 500
	pace := time.Duration(1+len(simulated.Hosts)/hostsASecond) * time.Second
	seconds := cluster.Seconds(pace.Seconds())
	c := &config{dir: dir, metrics: newRegistry(), extraDrivers: []driver.Driver{simulated}, remoteOnly: true}
	c.Monitor = monitorSection{Name: "demo", ReportInterval: pace, SampleInterval: 2 * pace, Grace: time.Hour}
	c.Agent.SampleAge = 24 * time.Hour
	c.Placer.LostAfter = 30 + 3*seconds
	c.Placer.Consolidation = control.Consolidation{
		Level: control.Approve, OptIn: []string{"*"}, Interval: 20 * seconds, Boot: 30 + 3*seconds,
		MinOn: new(20 * seconds), MinOff: new(10 * seconds), MovesPerHour: new(max(10*len(simulated.Hosts), 600)),
	}
	return c
}

// allowPower records that every host may be switched off, and has passed its wake test.
func allowPower(c *config, hosts []*demo.Host) error {
	store, err := ledger.Open(placerDir(c.dir))
	if err != nil {
		return err
	}
	var changes control.Changes
	for _, host := range hosts {
		policy := control.HostPolicy{Power: true, WakeTest: control.WakeTestPassed, Switched: time.Now()}
		changes.Hosts = append(changes.Hosts, control.HostRecord{Host: host.Host, Monitor: c.Monitor.Name, Policy: policy})
	}
	return errors.Join(store.Save(changes, nil), store.Close())
}

func simulatedHosts(drivers []driver.Driver) (hosts []*demo.Host) {
	for _, d := range drivers {
		if simulated, ok := d.(*demo.Driver); ok {
			hosts = append(hosts, simulated.Hosts...)
		}
	}
	return hosts
}

// demoCrowd stands for the users of the simulated cluster.
type demoCrowd struct {
	teams     []*api.Client
	random    *rand.Rand
	batch     int
	submitted int
}

// newDemoCrowd makes the users' tokens, and stores the runs of their past.
func newDemoCrowd(ctx context.Context, operator *api.Client, hosts int) (*demoCrowd, error) {
	const pastRuns, hostsPerTask, largestBatch = 600, 12, 50
	crowd := &demoCrowd{random: rand.New(rand.NewPCG(2, 2)), batch: min(1+hosts/hostsPerTask, largestBatch)}
	for _, team := range []string{"analytics", "genomics", "media"} {
		token, err := api.CreateToken.Call(ctx, operator, api.TokenInput{Body: api.TokenRequest{User: team, Role: api.User}})
		if err != nil {
			return nil, err
		}
		crowd.teams = append(crowd.teams, &api.Client{URL: operator.URL, Token: token.Secret, HTTP: operator.HTTP})
	}
	_, err := api.ImportRuns.Call(ctx, operator, api.ImportInput{Body: api.Runs{Runs: demo.History(pastRuns, crowd.random)}})
	return crowd, err
}

// submit has one team queue a few tasks, and then lets some time pass.
func (c *demoCrowd) submit(ctx context.Context) error {
	tasks := make([]cluster.Request, 1+c.random.IntN(c.batch))
	for i := range tasks {
		workload := demo.Workload(c.random)
		c.submitted++
		tasks[i] = cluster.Request{Name: fmt.Sprint(workload.Image, "-", c.submitted), Workload: workload, Command: []string{workload.Image}, Lease: 60 * 60}
	}
	_, err := api.Submit.Call(ctx, c.teams[c.random.IntN(len(c.teams))], api.SubmitInput{Body: api.Submission{Tasks: tasks}})
	// The operator may revoke a team's token, or fill the queue.
	if _, refused := errors.AsType[*api.Error](err); err != nil && !refused {
		return err
	}
	// The first come quickly, so that the cluster is busy from the start.
	const firstTasks, meanPause = 8, 7 * float64(time.Second)
	pause := time.Duration(c.random.ExpFloat64() * meanPause)
	if c.submitted < firstTasks {
		pause /= 20
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
