package placer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store/ledger"
)

// askTimeout bounds a question to another daemon on a user's behalf.
const askTimeout = 30 * time.Second

func (p *Placer) serveTasks(server *api.Server) {
	api.Submit.Serve(server, p.submit)
	api.ListTasks.Serve(server, p.listTasks)
	api.WaitTasks.Serve(server, p.waitTasks)
	api.GetOutput.Serve(server, p.output)
	api.Console.Serve(server, p.console)
	api.GetTask.Serve(server, func(_ context.Context, caller api.Caller, in *api.TaskPath) (cluster.Task, error) {
		return p.task(caller, in.ID)
	})
	api.Cancel.Serve(server, func(ctx context.Context, caller api.Caller, in *api.TaskPath) (cluster.Task, error) {
		return p.changeTask(ctx, caller, in.ID, func(c *control.Control, now time.Time) error { return c.Cancel(now, in.ID, caller.User) })
	})
	api.Extend.Serve(server, func(ctx context.Context, caller api.Caller, in *api.ExtendInput) (cluster.Task, error) {
		return p.changeTask(ctx, caller, in.ID, func(c *control.Control, now time.Time) error { return c.Extend(now, in.ID, in.Body.By) })
	})
	api.TaskSeries.Serve(server, func(ctx context.Context, caller api.Caller, in *api.TaskSeriesQuery) (cluster.SeriesPage, error) {
		_, attempt, err := p.attempt(caller, in.AttemptQuery)
		if err != nil {
			return cluster.SeriesPage{}, err
		}
		return p.series(ctx, caller, &api.SeriesQuery{SeriesWindow: in.SeriesWindow, VM: attempt.String()})
	})
}

// tasks returns those of the tasks that exist: live ones from the controller, and the rest from the store.
func (p *Placer) tasks(ids []string) ([]cluster.Task, error) {
	tasks := make([]cluster.Task, len(ids))
	p.readTasks(ids, func(c *control.Control) {
		for i, id := range ids {
			tasks[i], _ = c.Task(id)
		}
	})
	for i, id := range ids {
		var err error
		if tasks[i].ID == "" {
			tasks[i], _, err = p.ledger.Task(id)
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(tasks, func(task cluster.Task) bool { return task.ID == "" }), nil
}

func (p *Placer) task(caller api.Caller, id string) (cluster.Task, error) {
	tasks, err := p.tasks([]string{id})
	if err != nil {
		return cluster.Task{}, err
	}
	if len(tasks) == 0 || !caller.Owns(tasks[0].User) {
		return cluster.Task{}, api.NotFound("there is no task %q", id)
	}
	return tasks[0], nil
}

func (p *Placer) changeTask(ctx context.Context, caller api.Caller, id string, change func(*control.Control, time.Time) error) (cluster.Task, error) {
	if _, err := p.task(caller, id); err != nil {
		return cluster.Task{}, err
	}
	if err := p.command(ctx, change); err != nil {
		return cluster.Task{}, err
	}
	return p.task(caller, id)
}

func (p *Placer) listTasks(_ context.Context, caller api.Caller, in *api.TaskQuery) (page api.Tasks, err error) {
	filter := ledger.Filter{States: in.States, User: in.User, Image: in.Image, Name: in.Name, Search: in.Search, Before: in.Cursor}
	if caller.Role != api.Operator {
		filter.User = cmp.Or(in.User, caller.User)
	}
	if !caller.Owns(filter.User) {
		return page, api.Refuse("only an operator may list another user's tasks")
	}
	ids, err := p.ledger.FindTasks(filter, in.Limit+1)
	if err != nil {
		return page, err
	}
	if len(ids) > in.Limit {
		ids, page.Next = ids[:in.Limit], ids[in.Limit-1]
	}
	page.Tasks, err = p.tasks(ids)
	return page, err
}

func (p *Placer) waitTasks(ctx context.Context, caller api.Caller, in *api.WaitInput) (api.Tasks, error) {
	ctx, cancel := context.WithTimeout(ctx, in.Body.Timeout.Duration())
	defer cancel()
	ended := api.Tasks{Tasks: []cluster.Task{}}
	for {
		var ids []string
		var committed chan struct{}
		p.read(func(c *control.Control) {
			committed = p.committed
			ids = slices.DeleteFunc(slices.Clone(in.Body.IDs), func(id string) bool {
				user, live := c.Owner(id)
				return live && caller.Owns(user)
			})
		})
		for _, id := range ids {
			task, err := p.task(caller, id)
			if err != nil {
				return ended, err
			}
			ended.Tasks = append(ended.Tasks, task)
		}
		if len(ids) > 0 {
			return ended, nil
		}
		select {
		case <-committed:
		case <-ctx.Done():
			return ended, nil
		}
	}
}

func (p *Placer) attempt(caller api.Caller, in api.AttemptQuery) (cluster.Task, cluster.Attempt, error) {
	task, err := p.task(caller, in.ID)
	attempt := cluster.Attempt{Task: task.ID, Number: cmp.Or(in.Attempt, task.Attempts)}
	if err == nil && task.Attempts == 0 {
		err = api.Refuse("task %s has not started", task.ID)
	} else if err == nil && attempt.Number > task.Attempts {
		err = api.NotFound("task %s has had only %d attempts", task.ID, task.Attempts)
	}
	return task, attempt, err
}

// monitorOf returns the monitor of the last host that an attempt was on.
func (p *Placer) monitorOf(task cluster.Task, attempt cluster.Attempt) (monitor string, err error) {
	known := false
	for _, step := range slices.Backward(task.History) {
		if step.Attempt == attempt.Number && step.Host != "" {
			p.read(func(c *control.Control) { monitor, known = c.MonitorOf(step.Host) })
			break
		}
	}
	if !known {
		return "", api.NotFound("the host that ran %s is no longer known", attempt)
	}
	return monitor, nil
}

func (p *Placer) output(ctx context.Context, caller api.Caller, in *api.OutputQuery) (api.Output, error) {
	task, attempt, err := p.attempt(caller, in.AttemptQuery)
	if err != nil {
		return api.Output{}, err
	}
	output := api.Output{Attempt: attempt.Number, Data: []byte{}}
	latest := attempt == task.Attempt()
	if latest && task.State == cluster.TaskStarting {
		return output, nil
	}
	output.Ended = !latest || task.State.Final() || task.State == cluster.TaskWaiting
	output.Data, err = askMonitor(ctx, p, task, attempt, bus.Output, bus.OutputRequest{Attempt: attempt, Offset: in.Offset})
	return output, err
}

func (p *Placer) console(ctx context.Context, caller api.Caller, in *api.ConsoleInput) (reply api.ConsoleOutput, err error) {
	task, err := p.task(caller, in.ID)
	if err != nil {
		return reply, err
	}
	if task.State != cluster.TaskRunning {
		return reply, api.Refuse("task %s is %s, not running", task.ID, task.State)
	}
	request := bus.ConsoleRequest{Attempt: task.Attempt(), Console: in.Body.Router, Input: in.Body.Input}
	reply.Output, err = askMonitor(ctx, p, task, task.Attempt(), bus.Console, request)
	return reply, err
}

func askMonitor[M, R any](ctx context.Context, p *Placer, task cluster.Task, attempt cluster.Attempt, topic bus.Topic[M, R], message M) (reply R, err error) {
	monitor, err := p.monitorOf(task, attempt)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return topic.AskMonitor(ctx, p.conn, monitor, message)
}
