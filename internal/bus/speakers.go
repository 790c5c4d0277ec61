package bus

import (
	"fmt"

	"github.com/snugvm/snug/internal/cluster"
)

// Speakers gives, by monitor, patterns such as "pve-*" of the hosts that it may
// speak for besides the one of its own name. NATS vouches for a monitor's name.
type Speakers map[string][]string

// Check returns an error if the monitor may not speak for the host.
func (s Speakers) Check(monitor, host string) error {
	if monitor != host && !cluster.MatchesAny(s[monitor], host) {
		return fmt.Errorf("monitor %q may not speak for host %q: if it should, add that to speaks_for for both the placer and the agent", monitor, host)
	}
	return nil
}
