package advise

import (
	"cmp"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/plan"
)

// survive tries the loss of each host that is on. Only memory counts as room, since a shortage of CPU just slows VMs down.
func survive(c cluster.Cluster) (Survival, error) {
	c.VMs, c.Limits = slices.Clone(c.VMs), cluster.Limits{Overcommit: c.Limits.Overcommit}
	// VMs that should be together are better restarted apart than not at all.
	c.Rules = slices.DeleteFunc(slices.Clone(c.Rules), func(rule cluster.Rule) bool { return rule.Together != nil })
	for i := range c.VMs {
		vm := &c.VMs[i]
		vm.Demand, vm.Pinned = cluster.Resources{cluster.Memory: vm.Demand[cluster.Memory]}, false
	}
	packing, err := plan.NewPacking(&c, 0)
	if err != nil {
		return Survival{}, err
	}
	var up []int
	votes, votesOn := 0, 0
	for i, host := range c.Hosts {
		if votes += host.Votes; isOn(&host) {
			up, votesOn = append(up, i), votesOn+host.Votes
		}
	}
	survival := Survival{Survives: true}
	for _, lost := range up {
		loss := restart(&c, packing.Clone(), lost, up)
		loss.BreaksQuorum = votes > 0 && 2*(votesOn-c.Hosts[lost].Votes) <= votes
		fatal := loss.BreaksQuorum || loss.NoRoom != nil || len(up) == 1
		if survival.Survives = survival.Survives && !fatal; fatal || loss.Tied != nil {
			survival.Losses = append(survival.Losses, loss)
		}
	}
	return survival, nil
}

// restart puts a lost host's VMs, the largest first, each where most memory is free.
func restart(c *cluster.Cluster, packing *plan.Packing, lost int, up []int) Loss {
	loss, vms := Loss{Host: c.Hosts[lost].Name}, slices.Sorted(slices.Values(packing.VMsOn(lost)))
	slices.SortStableFunc(vms, func(a, b int) int {
		return cmp.Compare(c.VMs[b].Demand[cluster.Memory], c.VMs[a].Demand[cluster.Memory])
	})
	free := func(host int) float64 { return packing.Usable(host)[0] - packing.Load(host).Mean[0] }
	for _, vm := range vms {
		packing.Take(vm)
		takers := slices.DeleteFunc(slices.Clone(up), func(host int) bool { return host == lost || !packing.Admits(vm, host) })
		switch name := c.VMs[vm].Name; {
		case !c.VMs[vm].SharedDisk:
			loss.Tied = append(loss.Tied, name)
		case len(takers) == 0:
			loss.NoRoom = append(loss.NoRoom, name)
		default:
			packing.Put(vm, slices.MaxFunc(takers, func(a, b int) int { return cmp.Compare(free(a), free(b)) }))
		}
	}
	return loss
}

func isOn(host *cluster.Host) bool {
	return host.State == cluster.HostUp || host.State == cluster.HostDrain
}
