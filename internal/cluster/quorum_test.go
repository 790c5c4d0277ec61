package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVotesNeeded(t *testing.T) {
	for total, needed := range []int{0, 1, 2, 3, 4, 4, 5, 5, 6} {
		require.Equal(t, needed, VotesNeeded(total), "of %d", total)
	}
}

func TestKeepQuorum(t *testing.T) {
	kept := func(hosts ...Host) (names string) {
		var members []*Host
		for i := range hosts {
			hosts[i].Name, hosts[i].Votes = string(rune('a'+i)), 1
			members = append(members, &hosts[i])
		}
		KeepQuorum(members)
		for _, host := range hosts {
			if host.AlwaysOn {
				names += host.Name
			}
		}
		return names
	}
	up, off := Host{}, Host{State: HostOff}
	require.Equal(t, "abc", kept(up, up, up))
	require.Equal(t, "abce", kept(up, up, up, up, Host{AlwaysOn: true}))
	require.Equal(t, "bcde", kept(off, up, up, up, up))
	require.Equal(t, "acde", kept(off, Host{State: HostLost}, up, up, up))
}
