package proxmoxtest

import (
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// Sample returns a lightly used cluster with a daily rhythm. Each node has 64 cores and 512 GiB,
// every tenth guest is a container, and those are all on the first nodes, as are a few with local disks.
func Sample(nodes, guests int) *Cluster {
	c, random := New(nodes), rand.New(rand.NewPCG(1, 2))
	for _, n := range c.Nodes {
		n.Cores, n.Memory = 64, 512*GiB
	}
	for i := range guests {
		add, node, cores := c.AddVM, c.Nodes[i%nodes], 1<<random.IntN(4)
		if i%10 == 0 {
			add, node = c.AddContainer, c.Nodes[i/10%max(nodes/3, 1)]
		}
		g := add(100+i, node.Name, cores, cores<<random.IntN(2))
		if node == c.Nodes[0] && g.Type == qemu && i%7 == 0 {
			g.Settings["scsi0"] = "local-lvm:vm-" + strconv.Itoa(g.ID) + "-disk-0,size=8G"
		}
		busy, memory, phase := math.Pow(random.Float64(), 6), 0.1+0.85*random.Float64(), random.Float64()
		g.Load = func(at time.Time) (float64, float64) {
			return 0.01 + busy*(0.7+0.3*math.Sin(phase+2*math.Pi*float64(at.Unix())/86400)), memory
		}
	}
	return c
}
