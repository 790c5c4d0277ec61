package advise

import (
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	hoursPerYear = 365 * 24
	// fewestReadings is a day's.
	fewestReadings = 48
)

// power returns a host's watts from the best source that there is.
func power(host *cluster.Host, measured *draw, stated cluster.PowerTable) (cluster.PowerTable, WattsSource) {
	cores := host.Capacity[cluster.CPU]
	switch {
	case cores == 0:
		return nil, ""
	case len(stated) > 0:
		return stated, Stated
	case len(host.Power) > 0:
		return host.Power, Stated
	case measured != nil && len(measured.watts) >= fewestReadings:
		idle, perCore := stat.LinearRegression(measured.cores, measured.watts, nil, false)
		// A host whose load hardly varied does not show what it draws when idle.
		if idle > 0 && perCore > 0 && slices.Max(measured.cores)-slices.Min(measured.cores) >= cores/20 {
			idle = min(idle, slices.Min(measured.watts))
			return cluster.PowerTable{idle, idle + perCore*cores}, Measured
		}
	}
	// A guess, meant to be low when idle: 60 W for 16 threads and 64 GiB, and never over 150 W.
	idle := min(20+2*cores+host.Capacity[cluster.Memory]/(8<<30), 150)
	return cluster.PowerTable{idle, idle + 3*cores}, Assumed
}

// saving compares the watts at mean load before and after. It counts no more than the sleeping hosts' idle watts,
// so nothing is claimed for moving load between hosts whose efficiency is only guessed.
func (a *adviser) saving(report *Report) Saving {
	saving := Saving{Hosts: []string{}, PricePerKWh: a.options.PricePerKWh}
	before, after := map[string]float64{}, map[string]float64{}
	for _, vm := range a.cluster.VMs {
		cores := vm.Demand[cluster.CPU]
		if series := a.usage[vm.Name][cluster.CPU]; series != nil {
			cores = stat.Mean(series, nil)
		}
		before[vm.Host] += cores
		after[report.Plan.Placement[vm.Name]] += cores
	}
	saved, most, trust := 0.0, 0.0, []WattsSource{"", Measured, Stated, Assumed}
	for i, host := range a.cluster.Hosts {
		watts := func(busy map[string]float64) float64 {
			return host.Power.Watts(busy[host.Name] / max(host.Capacity[cluster.CPU], 1))
		}
		if row := &report.Hosts[i]; row.Sleeps {
			saved, most = saved+watts(before)-cluster.StandbyWatts, most+row.IdleWatts-cluster.StandbyWatts
			saving.Hosts = append(saving.Hosts, host.Name)
			saving.WattsFrom = trust[max(slices.Index(trust, saving.WattsFrom), slices.Index(trust, row.WattsFrom))]
		} else if isOn(&host) {
			saved += watts(before) - watts(after)
		}
	}
	saving.Watts = max(min(saved, most), 0)
	saving.KWhPerYear = saving.Watts * hoursPerYear / 1000
	saving.MoneyPerYear = saving.KWhPerYear * saving.PricePerKWh
	return saving
}
