package monitor

import (
	"cmp"
	"context"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/probe"
	"github.com/snugvm/snug/internal/probe/cgroup"
)

// describeHost measures the monitor's own host, and lays the operator's settings over that.
func (m *Monitor) describeHost(ctx context.Context) (cluster.Host, error) {
	host, err := m.probe.Describe(ctx, m.config.Dir)
	if err != nil {
		return host, err
	}
	if host.Speed, err = m.ledger.speed(host.Type, probe.Speed); err != nil {
		return host, err
	}
	// Tasks stay under the monitor's own limits, as in a container.
	memoryBytes, cores := cgroup.OwnLimits()
	for dimension, limit := range (cluster.Resources{cluster.Memory: memoryBytes, cluster.CPU: cores}) {
		if limit > 0 {
			host.Capacity[dimension] = min(host.Capacity[dimension], limit)
		}
	}
	host.Reserve[cluster.Memory] = driver.DefaultReserve(host.Capacity)[cluster.Memory]
	// A capacity that the operator states is what may be used.
	for dimension := range m.config.Capacity {
		delete(host.Reserve, dimension)
	}
	host.Capacity = host.Capacity.With(m.config.Capacity)
	host.Reserve = host.Reserve.With(m.config.Reserve)
	host.Name, host.Type = m.config.Host, cmp.Or(m.config.Type, host.Type)
	host.Labels, host.Power, host.Cost = m.config.Labels, m.config.Power, 1
	return host, nil
}
