package control

import (
	"fmt"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// maxKills is how often a task is started again after running out of memory.
	maxKills = 5
	// leastGrowth is the smallest step up that is worth another try.
	leastGrowth = 1.2
)

// nextMemory returns the size to try once tooSmall has run out: the next that
// the model foresaw, and past those, double.
func nextMemory(tooSmall float64, foreseen ...float64) float64 {
	for _, size := range foreseen {
		if size >= leastGrowth*tooSmall {
			return size
		}
	}
	return 2 * tooSmall
}

// grow gives a squeezed task more memory where it is, or else has it stopped for a retry.
func (c *Control) grow(squeezed cluster.Squeezed) {
	t := c.current(squeezed.Attempt)
	if t == nil || t.Host != squeezed.Host || t.State == cluster.TaskStopping {
		return
	}
	// A limit below the books' means that the last resize has not arrived.
	if had := t.Allocated.MemoryBytes; squeezed.MemoryBytes >= 0.99*had {
		room := c.roomOf(t.vm.host)
		free := min(room.usable[memoryIndex]-room.used[memoryIndex], t.lane.user.quotaLeft(cluster.Memory))
		size := min(nextMemory(had, t.RetryMemoryBytes...), had+free)
		if size < 1.05*had {
			c.stop(t, cluster.OutcomeOutOfMemory, "it reached its memory limit, with no room to grow")
			return
		}
		c.resize(t, t.Allocated.With(cluster.Resources{cluster.Memory: size}))
		c.record(t, t.State, "it reached its memory limit and grew to "+cluster.FormatAmount(cluster.Memory, size))
	}
	c.order(cluster.Resize{Attempt: t.Attempt(), Host: t.Host, Spec: t.Allocated})
}

func (c *Control) resize(t *task, spec cluster.Spec) {
	v := t.vm
	t.lane.charge(v.Demand, -1)
	t.Allocated, v.Demand = spec, demandOn(v.host, spec)
	t.lane.charge(v.Demand, 1)
	v.host.room.forget()
}

func (c *Control) retryLarger(t *task) {
	t.Kills++
	t.KilledAt = t.Allocated.MemoryBytes
	reason := fmt.Sprintf("it ran out of memory at %s", cluster.FormatAmount(cluster.Memory, t.KilledAt))
	if t.KilledAt >= c.mostMemory(t) {
		c.finish(t, cluster.TaskFailed, reason+", the most that it can be given")
		return
	}
	c.retry(t, t.Kills <= maxKills, reason)
}
