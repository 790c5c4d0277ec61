package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/snugvm/snug/internal/driver"
)

// upid identifies a task that Proxmox runs in the background.
type upid string

// path is on the node that runs the task, which need not be the one that was asked.
func (u upid) path() string {
	node, _, _ := strings.Cut(strings.TrimPrefix(string(u), "UPID:"), ":")
	return nodePath(node) + "/tasks/" + url.PathEscape(string(u))
}

func nodePath(node string) string { return "/nodes/" + url.PathEscape(node) }

// change sends a change to a guest, and waits for its task if it has one.
func (d *Driver) change(ctx context.Context, g *guest, method, path string, parameters url.Values) error {
	defer d.changed.Store(g.id(), true)
	var task upid
	if err := d.api.call(ctx, method, g.path()+path, parameters, &task); err != nil || task == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, d.config.TaskTimeout.Duration())
	defer cancel()
	return d.await(ctx, task)
}

// await returns how a task ended. It outlasts failures to ask, since the task goes on regardless.
func (d *Driver) await(ctx context.Context, task upid) error {
	var state struct {
		Status string `json:"status"`
		Exit   string `json:"exitstatus"`
	}
	err := d.until(ctx, func() (bool, error) {
		return d.api.get(ctx, task.path()+"/status", nil, &state) == nil && state.Status == "stopped", nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w: task %s has not ended: %w", driver.ErrUnknown, task, err)
	case state.Exit == "OK" || strings.HasPrefix(state.Exit, "WARNINGS"):
		return nil
	case state.Exit == "" || state.Exit == "unexpected status":
		return fmt.Errorf("%w: task %s left no status", driver.ErrUnknown, task)
	}
	return fmt.Errorf("task %s failed: %w", task, &refusal{500, printable(state.Exit)})
}

func isUnknown(err error) bool { return errors.Is(err, driver.ErrUnknown) }
