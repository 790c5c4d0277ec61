package clusterfile_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/format/clusterfile"
)

// BenchmarkRead reads VMs that nearly all differ in size, which is the slowest case.
func BenchmarkRead(b *testing.B) {
	for _, c := range []struct {
		ending string
		vms    int
	}{{"json", 119_131}, {"json", 1_000_000}, {"yaml", 10_000}} {
		b.Run(fmt.Sprintf("%s/%d", c.ending, c.vms), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 1))
			vms := make([]string, c.vms)
			for i := range vms {
				vms[i] = fmt.Sprintf(`{"name": "v%d", "demand": {"cpu": %d, "memory": %d}}`, i, random.IntN(9000), random.IntN(9000))
			}
			content := fmt.Sprintf(`{"hosts": [{"name": "h", "count": %d, "capacity": {"cpu": 1e5, "memory": 1e5}}], "vms": [%s]}`,
				c.vms/10, strings.Join(vms, ", "))
			path := filepath.Join(b.TempDir(), "cluster."+c.ending)
			require.NoError(b, os.WriteFile(path, []byte(content), 0o600))
			b.SetBytes(int64(len(content)))
			b.ReportAllocs()
			for b.Loop() {
				file, err := clusterfile.Read(path)
				require.NoError(b, err)
				require.Len(b, file.Cluster.VMs, c.vms)
			}
		})
	}
}
