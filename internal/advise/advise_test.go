package advise

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	gibibyte = 1 << 30
	day      = 24 * time.Hour
	week     = 7 * day
)

var now = time.Date(2026, 3, 1, 12, 10, 0, 0, time.UTC)

// site has hosts h0 and so on, of 16 cores and 64 GiB.
type site struct {
	Inventory
	*History
}

func newSite(hosts, votes int) *site {
	s := &site{History: NewHistory(now, week)}
	for i := range hosts {
		s.Hosts = append(s.Hosts, cluster.Host{Name: fmt.Sprint("h", i), Votes: votes, Capacity: cluster.Resources{cluster.CPU: 16, cluster.Memory: 64 * gibibyte}})
	}
	return s
}

// steady is a series of constant values.
func steady(span time.Duration, values map[string]float64) cluster.Series {
	series := cluster.Series{Mean: map[string][]cluster.Maybe{}, Peak: map[string][]cluster.Maybe{}}
	for at := now.Add(-span); at.Before(now); at = at.Add(Step) {
		series.Times = append(series.Times, at)
	}
	for metric, value := range values {
		series.Mean[metric] = slices.Repeat([]cluster.Maybe{cluster.Known(value)}, len(series.Times))
		series.Peak[metric] = slices.Clone(series.Mean[metric])
	}
	return series
}

// addVM adds one of 8 cores.
func (s *site) addVM(host int, gibibytes float64, series cluster.Series) *cluster.VM {
	series.VM = fmt.Sprint("vm", len(s.VMs))
	s.Add(series, Step)
	s.VMs = append(s.VMs, cluster.VM{Name: series.VM, Host: s.Hosts[host].Name, Kind: cluster.KindKVM, SharedDisk: true,
		Demand: cluster.Resources{cluster.CPU: 8, cluster.Memory: gibibytes * gibibyte}})
	return &s.VMs[len(s.VMs)-1]
}

// idleSite has one small VM on each host.
func idleSite(hosts, votes int) *site {
	s := newSite(hosts, votes)
	for host := range hosts {
		s.addVM(host, 4, steady(week, map[string]float64{"cpu": 0.5}))
	}
	return s
}

func (s *site) advise(t require.TestingT, options Options) Report {
	report, _, err := Advise(context.Background(), s.Inventory, s.History, options)
	require.NoError(t, err)
	return report
}

func TestSizes(t *testing.T) {
	spike := steady(week, map[string]float64{"cpu": 0.5, "memory": gibibyte})
	spike.Peak["cpu"][9], spike.Peak["memory"][9] = cluster.Known(7), cluster.Known(12*gibibyte)
	for name, test := range map[string]struct {
		series cluster.Series
		wants  []string
	}{
		"oversized":       {steady(week, map[string]float64{"cpu": 1, "memory": 2 * gibibyte}), []string{"oversized cpu 2", "oversized memory 2.8 GiB"}},
		"starved":         {steady(week, map[string]float64{"cpu": 7.9, "memory": 15 * gibibyte}), []string{"starved cpu 12", "starved memory 21 GiB"}},
		"stalled":         {steady(week, map[string]float64{"cpu": 5, "memory": gibibyte, "memory_pressure": 0.2}), []string{"starved memory 24 GiB"}},
		"small footprint": {steady(week, map[string]float64{"cpu": 5, "footprint": gibibyte}), nil},
		"full footprint":  {steady(week, map[string]float64{"cpu": 5, "footprint": 16.1 * gibibyte}), nil},
		"thin history":    {steady(5*day, map[string]float64{"cpu": 1, "memory": gibibyte}), nil},
		"no history":      {cluster.Series{}, nil},
		"one short peak":  {spike, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(1, 0)
			s.addVM(0, 16, test.series)
			report := s.advise(t, Options{})
			var found []string
			for _, change := range report.VMs[0].Changes {
				found = append(found, fmt.Sprint(change.Finding, " ", change.Dimension, " ", cluster.FormatAmount(change.Dimension, change.Suggested)))
			}
			require.Equal(t, test.wants, found)
			require.Equal(t, strings.HasSuffix(name, "history"), strings.HasPrefix(report.Notes[0], "History is too thin"))
			require.False(t, report.Survival.Survives, "it has one host")
		})
	}
}

func TestSleepKeepsAQuorumAndASpare(t *testing.T) {
	for hosts, sleeping := range map[int]int{3: 0, 4: 0, 5: 1, 7: 2, 9: 3} {
		require.Len(t, idleSite(hosts, 1).advise(t, Options{}).Saving.Hosts, sleeping)
	}
	require.Len(t, idleSite(5, 0).advise(t, Options{}).Saving.Hosts, 3)
}

func TestSparesAreKeptForPinnedVMsThatCanRestart(t *testing.T) {
	s := newSite(4, 0)
	for host := range 2 {
		s.addVM(host, 40, steady(week, map[string]float64{"cpu": 1})).Pinned = true
	}
	require.Len(t, s.advise(t, Options{}).Saving.Hosts, 1)
}

func TestLosses(t *testing.T) {
	s := newSite(2, 1)
	s.addVM(0, 40, cluster.Series{})
	s.addVM(1, 40, cluster.Series{}).SharedDisk = false
	require.Equal(t, Survival{Losses: []Loss{
		{Host: "h0", BreaksQuorum: true, NoRoom: []string{"vm0"}}, {Host: "h1", BreaksQuorum: true, Tied: []string{"vm1"}},
	}}, s.advise(t, Options{}).Survival)
}

func TestWattsSayWhereTheyAreFrom(t *testing.T) {
	s := idleSite(5, 1)
	require.Equal(t, Assumed, s.advise(t, Options{}).Saving.WattsFrom)

	saving := s.advise(t, Options{Power: cluster.PowerTable{115, 275}, PricePerKWh: 0.5}).Saving
	require.Equal(t, Stated, saving.WattsFrom)
	require.InDelta(t, 100*8.76*0.5, saving.MoneyPerYear, 1e-6)

	for _, host := range s.Hosts {
		for _, cores := range []float64{1, 5} {
			series := steady(day, map[string]float64{"cpu": cores, "watts": 95 + 10*cores})
			series.Host = host.Name
			s.Add(series, Step)
		}
	}
	saving = s.advise(t, Options{}).Saving
	require.Equal(t, Measured, saving.WattsFrom)
	require.InDelta(t, 80, saving.Watts, 1e-6)
}

func TestAdviceIsNeverRash(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSite(rapid.IntRange(1, 6).Draw(t, "hosts"), rapid.IntRange(0, 1).Draw(t, "votes"))
		someHost := rapid.IntRange(0, len(s.Hosts)-1)
		for range rapid.IntRange(0, 5).Draw(t, "VMs") {
			series := steady(rapid.SampledFrom([]time.Duration{0, week}).Draw(t, "span"), map[string]float64{"cpu": rapid.Float64Range(0, 8).Draw(t, "cores")})
			s.addVM(someHost.Draw(t, "host"), rapid.Float64Range(1, 40).Draw(t, "memory"), series).Pinned = rapid.Bool().Draw(t, "pinned")
		}
		s.Partial = []string{s.Hosts[someHost.Draw(t, "partial")].Name}
		report, idle := s.advise(t, Options{}), 0.0
		for _, host := range report.Hosts {
			if host.Sleeps {
				idle += host.IdleWatts
				require.NotContains(t, s.Partial, host.Name)
				require.NotContains(t, slices.Collect(maps.Values(report.Plan.Placement)), host.Name)
				require.GreaterOrEqual(t, len(s.Hosts)-len(report.Saving.Hosts), 2)
			}
		}
		require.LessOrEqual(t, report.Saving.Watts, idle)
	})
}
