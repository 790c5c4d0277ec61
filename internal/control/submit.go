package control

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Check refuses valid requests that this user may not make, or that could never run.
func (c *Control) Check(userName string, requests []cluster.Request) error {
	allowance, waiting := c.settings.allowance(userName), 0
	if u := c.queue.users[userName]; u != nil {
		waiting = u.waiting
	}
	if waiting+len(requests) > allowance.Waiting {
		return refuse("%s has %d tasks waiting, and may have at most %d", userName, waiting, allowance.Waiting)
	}
	for i := range requests {
		if err := cmp.Or(c.checkLease(requests[i].Lease), checkQuota(&requests[i], allowance), c.checkFit(userName, &requests[i])); err != nil {
			return refuse("task %q: %v", requests[i].Name, err)
		}
	}
	return nil
}

// Submit queues a user's valid requests under the given IDs, all of them or none.
func (c *Control) Submit(now time.Time, userName string, ids []string, requests []cluster.Request) error {
	c.advance(now)
	if err := c.Check(userName, requests); err != nil {
		return err
	}
	for i, request := range requests {
		request.Kind, request.Lease = request.KindOrDefault(), cmp.Or(request.Lease, c.settings.Leases.Longest)
		// None of a device asks for nothing, and would only widen every vector.
		request.Resources = maps.Clone(request.Resources)
		maps.DeleteFunc(request.Resources, func(dimension string, amount float64) bool {
			return amount == 0 && dimension != cluster.Disk && dimension != cluster.Network
		})
		t := c.addTask(TaskRecord{Task: cluster.Task{ID: ids[i], User: userName, Request: request, SubmittedAt: c.now}})
		c.record(t, cluster.TaskWaiting, "")
		c.queue.add(t)
	}
	return nil
}

func checkQuota(request *cluster.Request, allowance Allowance) error {
	for _, dimension := range allowance.Quota.Dimensions() {
		if amount, quota := request.Resources[dimension], allowance.Quota[dimension]; amount > quota {
			return refuse("it asks for %s, past its user's quota of %s", describeAmount(dimension, amount), cluster.FormatAmount(dimension, quota))
		}
	}
	return nil
}

// checkFit refuses a request that no host could hold even when empty. Until
// the first host has reported, nothing is known, and anything may wait.
func (c *Control) checkFit(user string, request *cluster.Request) error {
	if len(c.hosts) == 0 {
		return nil
	}
	r := c.survey(c.queue.reachOf(request))
	if len(r.hosts) == 0 {
		return refuse("%s", c.whyNoHosts(r))
	}
	if slices.ContainsFunc(r.hosts, func(h *host) bool { return h.serves(user, request) && c.lacks(h, request.Resources) == "" }) {
		return nil
	}
	if !slices.ContainsFunc(r.hosts, func(h *host) bool { return h.serves(user, request) }) {
		return refuse("its hosts' monitors are not root, so they cannot keep users apart and run only the processes of %s", r.hosts[0].SoleUser)
	}
	for _, dimension := range request.Resources.Dimensions() {
		most := 0.0
		for _, h := range r.hosts {
			most = max(most, c.settings.Limits.Usable(&h.Host, dimension))
		}
		if amount := request.Resources[dimension]; amount > most {
			return refuse("it can never fit: it asks for %s, and the most that a host offers is %s",
				describeAmount(dimension, amount), cluster.FormatAmount(dimension, most))
		}
	}
	return refuse("it can never fit: no one host has all of %s", describeAmounts(request.Resources, request.Resources.Dimensions()))
}

func (c *Control) whyNoHosts(r *reach) string {
	if !slices.ContainsFunc(c.hosts, func(h *host) bool { return h.Runs(r.kind) }) {
		return "no host has a driver for tasks of kind " + string(r.kind)
	}
	if !slices.ContainsFunc(c.hosts, r.startsOn) {
		return fmt.Sprintf("no host has the %s image %q", r.kind, r.image)
	}
	var labels []string
	for _, label := range slices.Sorted(maps.Keys(r.requires)) {
		labels = append(labels, label+"="+r.requires[label])
	}
	return "no host for its kind has the labels " + strings.Join(labels, ", ")
}

// Cancel ends a task, at once if it is waiting and otherwise by stopping it.
func (c *Control) Cancel(now time.Time, id, by string) error {
	c.advance(now)
	switch t := c.queue.tasks[id]; {
	case t == nil:
		return refuse("task %s has already ended", id)
	case t.State == cluster.TaskWaiting:
		c.queue.remove(t)
		c.finish(t, cluster.TaskCancelled, "cancelled by "+by)
	case t.Stopping != cluster.OutcomeCancelled:
		c.stop(t, cluster.OutcomeCancelled, "cancelled by "+by)
	}
	return nil
}

// Hold starts no task and no move, for as long as this controller lives.
func (c *Control) Hold() { c.queue.held = true }

// WindDown holds the queue, as when the one machine that runs everything is told to quit, and
// returns how many processes are being stopped. With stopAll that is all of them, and repeatable
// ones go back to the queue. Guests keep running.
func (c *Control) WindDown(now time.Time, stopAll bool) (left int) {
	c.advance(now)
	c.Hold()
	for _, t := range c.placedTasks() {
		if t.KindOrDefault() != cluster.KindProcess || t.vm.host.lost {
			continue
		}
		if stopAll && t.State != cluster.TaskStopping {
			c.stop(t, cluster.OutcomeLost, "snug was shut down")
		}
		if t.State == cluster.TaskStopping {
			left++
		}
	}
	return left
}
