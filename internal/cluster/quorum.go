package cluster

import "slices"

// VotesNeeded returns how many of a hypervisor cluster's votes must stay on:
// a majority, and one to spare so that losing a host does not lose the quorum.
func VotesNeeded(total int) int { return min(total/2+2, total) }

// KeepQuorum marks as AlwaysOn the hosts whose votes must stay on. They are all
// the members of one hypervisor cluster, those that should rather stay on first.
// A host that is off is marked only if the others are too few, and must then be woken.
func KeepQuorum(members []*Host) {
	total := 0
	for _, host := range members {
		total += host.Votes
	}
	members = slices.Clone(members)
	slices.SortStableFunc(members, func(a, b *Host) int { return a.reluctance() - b.reluctance() })
	missing := VotesNeeded(total)
	for _, host := range members {
		if missing <= 0 || host.Votes == 0 || host.State == HostLost {
			continue
		}
		missing -= host.Votes
		if !host.AlwaysOn {
			host.AlwaysOn, host.OnBecause = true, "the quorum needs its vote"
		}
	}
}

// reluctance ranks hosts by how little their votes should be relied on. One that drains may be about to be shut down.
func (h *Host) reluctance() int {
	switch {
	case h.State == HostDrain:
		return 3
	case h.State == HostOff:
		return 2
	case !h.AlwaysOn:
		return 1
	}
	return 0
}
