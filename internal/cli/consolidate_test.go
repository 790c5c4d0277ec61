package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/plan"
	"github.com/snugvm/snug/internal/sim"
)

func TestAPlanThatWaitsSaysHowToApplyIt(t *testing.T) {
	memory := func(gibibytes float64) cluster.Resources {
		return cluster.Resources{cluster.Memory: gibibytes * (1 << 30)}
	}
	var printed strings.Builder
	printConsolidation(&printed, control.ConsolidationStatus{Level: control.Approve, Plan: &control.Plan{
		ID: "3fa81c07", Level: control.Approve, Verdict: sim.Verdict{Accepted: true, WattsBefore: 220, WattsAfter: 120},
		Steps:   cluster.Steps{{{VM: "web", From: "b", To: "a", Reason: "empties b"}}},
		Hosts:   []plan.HostChange{{Name: "b", Usable: memory(64), Before: plan.HostLoad{VMs: 1, Load: memory(16)}}},
		Blocked: []control.HostReason{{Host: "c", Reason: "the drain is blocked by gpu"}},
	}}, false)
	for _, part := range []string{"64 GiB memory", "25%", "(emptied)", "empties b", "blocked by gpu", "from 220 W to 120 W", "snug apply 3fa81c07"} {
		require.Contains(t, printed.String(), part)
	}
}
