package control_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// BenchmarkTurnover ends one task and starts the next, on 10,000 full hosts with 100,000 tasks waiting.
func BenchmarkTurnover(b *testing.B) {
	s := newScene(b, control.Settings{})
	for i := range 10_000 {
		s.addHost(fmt.Sprint("h", i), 4, 16)
	}
	requests := make([]cluster.Request, 140_000)
	for i := range requests {
		requests[i] = job(fmt.Sprint("t", i), 1, 2, 600)
	}
	s.submit("ada", requests...)
	ended := 0
	for b.Loop() {
		s.now = s.now.Add(time.Millisecond)
		s.end(s.starts[ended].Request.Name, cluster.OutcomeSucceeded)
		s.submit("ada", job(fmt.Sprint("later", ended), 1, 2, 600))
		ended++
	}
}
