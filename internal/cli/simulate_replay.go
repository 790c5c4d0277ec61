package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/sim"
)

// A replay has a sample every five minutes, or more often if it would otherwise have few.
const (
	longestReplayStep = 5 * time.Minute
	fewestReplaySteps = 100
)

// readScenario reads the file, or with --last the cluster's own history and any file of settings.
func (f *simulateFlags) readScenario(command *cobra.Command, paths []string) (*clusterfile.Scenario, error) {
	if f.last == "" {
		if len(paths) == 0 {
			return nil, errors.New("name a scenario file, or replay your own cluster with --last 7d")
		}
		return clusterfile.ReadScenario(paths[0], readTrace)
	}
	seconds, err := format.ParseIn(format.Seconds, f.last)
	if err != nil {
		return nil, fmt.Errorf("--last: %w", err)
	}
	var scenario *clusterfile.Scenario
	err = connect(command, needServer, func(ctx context.Context, client *api.Client) (err error) {
		scenario, err = fetchScenario(ctx, client, time.Now(), cluster.Seconds(seconds).Duration())
		return err
	})
	if err == nil && len(paths) > 0 {
		err = clusterfile.ReadSettings(paths[0], scenario)
	}
	return scenario, err
}

func fetchScenario(ctx context.Context, client *api.Client, now time.Time, span time.Duration) (*clusterfile.Scenario, error) {
	step := min(max(span/fewestReplaySteps, time.Second).Truncate(time.Second), longestReplayStep)
	recording := sim.Recording{Until: now, Step: cluster.Seconds(step.Seconds())}
	hosts, err := listHosts(ctx, client, true)
	if err != nil {
		return nil, err
	}
	for _, host := range hosts {
		recording.Now.Hosts = append(recording.Now.Hosts, host.Host)
		for _, vm := range host.VMs {
			recording.Now.VMs = append(recording.Now.VMs, vm.VM)
		}
	}
	recording.Series, err = allPages(func(cursor string) ([]cluster.Series, string, error) {
		page, err := api.GetSeries.Call(ctx, client, api.SeriesQuery{SeriesWindow: api.SeriesWindow{
			From: now.Add(-span), Until: now, Step: step.Seconds(), Metrics: sim.RecordedMetrics(), Cursor: cursor}})
		return page.Series, page.Next, err
	})
	if err != nil {
		return nil, err
	}
	scenario := &clusterfile.Scenario{Scenario: recording.Scenario()}
	if len(scenario.Cluster.VMs) == 0 {
		return nil, fmt.Errorf("no VM has samples from the last %s", span)
	}
	scenario.Notes = []string{fmt.Sprintf("replaying %d VMs on %d hosts, from %s",
		len(scenario.Cluster.VMs), len(hosts), scenario.Start.Local().Format(time.DateTime))}
	if i := slices.IndexFunc(recording.Now.Hosts, func(host cluster.Host) bool { return len(host.Power) == 0 }); i >= 0 {
		scenario.Notes = append(scenario.Notes, fmt.Sprintf("hosts without a power table, such as %s, count as drawing nothing", hosts[i].Name))
	}
	return scenario, nil
}
