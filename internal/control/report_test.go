package control_test

import (
	"testing"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

func TestATaskWaitsForADriverThatIsSlowToAnswer(t *testing.T) {
	s := newScene(t, control.Settings{})
	s.addHost("a", 4, 16)
	report := s.host("a")
	report.Partial, report.Host.Kinds = true, []cluster.Kind{cluster.KindProcess}
	s.pass(5 * time.Second)

	guest := job("guest", 1, 1, 60)
	guest.Kind = cluster.KindKVM
	s.submit("ada", guest, job("process", 1, 1, 60))
	s.requireState(cluster.TaskWaiting, "guest")
	s.requireState(cluster.TaskRunning, "process")

	report.Partial, report.Host.Kinds = false, cluster.Kinds()
	s.pass(5 * time.Second)
	s.requireState(cluster.TaskRunning, "guest")
}
