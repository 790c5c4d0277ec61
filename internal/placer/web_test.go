package placer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/control"
)

func TestHistoryKeepsADayInFewPoints(t *testing.T) {
	h, start := &history{step: 2 * time.Second}, time.Unix(0, 0)
	for now := start; now.Sub(start) < 72*time.Hour; now = now.Add(h.step) {
		h.add(control.Totals{At: now})
		require.LessOrEqual(t, len(h.totals), 240)
	}
	require.WithinDuration(t, start.Add(48*time.Hour), h.totals[0].At, 10*time.Minute)
}
