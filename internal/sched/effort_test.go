package sched

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABatchThatComesAgainGetsLessEffort(t *testing.T) {
	s := &Scheduler{batches: 100}
	p := &problem{tasks: make([]task, 1000), tries: 1}
	first := s.steps(p)
	p.tries = 100
	require.Less(t, s.steps(p), first/100)
}
