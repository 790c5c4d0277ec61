package control_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func TestAGuestGoesWhereItsImageIsAndBooksWhatThatNeeds(t *testing.T) {
	s := newScene(t, control.Settings{})
	for host, image := range map[string]string{"a": "other", "b": "job"} {
		s.addHost(host, 8, 10, func(h *cluster.Host) {
			h.Images = map[string]cluster.Image{image: {Kind: cluster.KindKVM, LeastMemoryBytes: 4 * gibibyte}}
		})
	}
	guests := jobs("vm", 3, 1, 0.5, 60)
	for i := range guests {
		guests[i].Kind = cluster.KindKVM
	}
	s.submit("ada", guests...)
	require.Len(t, s.starts, 2)
	for _, start := range s.starts {
		require.Equal(t, "b", start.Host)
		require.EqualValues(t, 4*gibibyte, start.Spec.MemoryBytes)
	}
	guests[0].Image = "missing"
	require.ErrorContains(t, s.Check("ada", guests), `no host has the kvm image "missing"`)
}
