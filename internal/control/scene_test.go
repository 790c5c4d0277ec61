package control_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

const gibibyte = 1 << 30

// scene plays the agent and well-behaved monitors around a controller.
type scene struct {
	testing.TB
	*control.Control
	now time.Time

	hosts   []*cluster.Report
	silent  map[string]bool
	ids     map[string]string // by task name
	records map[string]control.TaskRecord

	agentAway bool
	// slowdown multiplies the CPU that is predicted on a host type.
	slowdown map[string]float64
	starts   []cluster.Start
	orders   []cluster.Order // all but sizes and starts
}

func newScene(t testing.TB, settings control.Settings) *scene {
	require.NoError(t, settings.Validate())
	return &scene{
		TB: t, Control: control.New(settings), now: time.Unix(1.8e9, 0),
		silent: map[string]bool{}, ids: map[string]string{}, records: map[string]control.TaskRecord{}, slowdown: map[string]float64{},
	}
}

// job returns a request whose parameters are what the scene's agent predicts for it.
func job(name string, cpu, gibibytes, seconds float64) cluster.Request {
	params := cluster.Params{"cpu": {Number: cpu}, "memory": {Number: gibibytes * gibibyte}, "seconds": {Number: seconds}}
	return cluster.Request{Name: name, Workload: cluster.Workload{Category: cluster.Scientific, Image: "job", Params: params}, Command: []string{"true"}}
}

func jobs(prefix string, count int, cpu, gibibytes, seconds float64) []cluster.Request {
	requests := make([]cluster.Request, count)
	for i := range requests {
		requests[i] = job(fmt.Sprint(prefix, i+1), cpu, gibibytes, seconds)
	}
	return requests
}

func predictFromParams(order control.Size, slowdown map[string]float64) control.Sized {
	sized := control.Sized{Tasks: order.Tasks, Refusals: make([]string, len(order.Tasks))}
	for _, question := range order.Questions {
		prediction := cluster.Prediction{Model: cluster.ModelImage, Runs: 10, Specs: map[string]cluster.Spec{}}
		seconds := cluster.Seconds(question.Params["seconds"].Number)
		for _, hostType := range question.HostTypes {
			prediction.Specs[hostType.Name] = cluster.Spec{
				CPU: question.Params["cpu"].Number * max(slowdown[hostType.Name], 1), MemoryBytes: question.Params["memory"].Number,
				DiskBytes: gibibyte, Runtime: seconds, RuntimeBound: seconds * 1.1,
			}
		}
		sized.Predictions = append(sized.Predictions, prediction)
	}
	return sized
}

func (s *scene) addHost(name string, cpu, gibibytes float64, change ...func(*cluster.Host)) {
	report := &cluster.Report{Monitor: name, Host: cluster.Host{
		Name: name, Type: "plain", Capacity: cluster.Resources{cluster.CPU: cpu, cluster.Memory: gibibytes * gibibyte}, Kinds: cluster.Kinds(),
	}}
	for _, change := range change {
		change(&report.Host)
	}
	s.hosts = append(s.hosts, report)
	s.step(*report)
}

func (s *scene) host(name string) *cluster.Report {
	return s.hosts[slices.IndexFunc(s.hosts, func(report *cluster.Report) bool { return report.Host.Name == name })]
}

// step runs the controller until it has no more questions and every start is confirmed.
func (s *scene) step(events ...cluster.Event) {
	for first := true; first || len(events) > 0; first = false {
		orders := s.Step(s.now, events...)
		events = nil
		for _, record := range s.Changes().Tasks {
			s.records[record.Name] = record
		}
		for _, order := range orders {
			switch order := order.(type) {
			case control.Size:
				if s.agentAway {
					events = append(events, control.Sized{Tasks: order.Tasks, Away: true})
				} else {
					events = append(events, predictFromParams(order, s.slowdown))
				}
			case cluster.Start:
				host := s.host(order.Host)
				host.VMs = append(host.VMs, cluster.VM{
					Name: order.Attempt.String(), Attempt: order.Attempt, Kind: order.Request.Kind, Demand: order.Spec.Demand(),
					SharedDisk: order.Request.Kind == cluster.KindKVM, Pinned: true,
				})
				s.starts, events = append(s.starts, order), append(events, cluster.Started{Attempt: order.Attempt, Host: order.Host})
			case cluster.Think:
			default:
				s.orders = append(s.orders, order)
			}
		}
	}
}

// pass lets time go by, with a report every five seconds from each host that is not silent.
func (s *scene) pass(span time.Duration) {
	for end := s.now.Add(span); s.now.Before(end); {
		s.now = s.now.Add(min(5*time.Second, end.Sub(s.now)))
		var reports []cluster.Event
		for _, report := range s.hosts {
			if !s.silent[report.Host.Name] {
				reports = append(reports, *report)
			}
		}
		s.step(reports...)
	}
}

func (s *scene) trySubmit(user string, requests ...cluster.Request) error {
	ids := make([]string, len(requests))
	for i := range requests {
		ids[i] = fmt.Sprintf("%09d", len(s.ids))
		s.ids[requests[i].Name] = ids[i]
	}
	defer s.step()
	return s.Submit(s.now, user, ids, requests)
}

func (s *scene) submit(user string, requests ...cluster.Request) {
	require.NoError(s, s.trySubmit(user, requests...))
}

// end has a task's latest attempt exit.
func (s *scene) end(name string, outcome cluster.Outcome) {
	record := s.records[name]
	s.exit(record.Host, record.Attempt(), outcome)
}

func (s *scene) exit(hostName string, attempt cluster.Attempt, outcome cluster.Outcome) {
	host := s.host(hostName)
	host.VMs = slices.DeleteFunc(slices.Clone(host.VMs), func(vm cluster.VM) bool { return vm.Attempt == attempt })
	s.step(cluster.Exit{Attempt: attempt, Host: cluster.HostRef{Name: hostName}, Outcome: outcome})
}

func (s *scene) task(name string) cluster.Task {
	if task, live := s.Task(s.ids[name]); live {
		return task
	}
	return s.records[name].Task
}

func (s *scene) requireState(state cluster.TaskState, names ...string) {
	s.Helper()
	for _, name := range names {
		require.Equal(s, state, s.task(name).State, "%s: %s", name, s.task(name).Reason)
	}
}

func (s *scene) startedNames() (names []string) {
	for _, start := range s.starts {
		names = append(names, start.Request.Name)
	}
	return names
}

func (s *scene) takeOrders() []cluster.Order {
	orders := s.orders
	s.orders = nil
	return orders
}
