package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/taskfile"
)

func submitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "submit FILE",
		Short: "Queue the tasks of a file on a running placer",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			requests, err := taskfile.Read(args[0])
			if err != nil {
				return err
			}
			return connect(command, needServer, func(ctx context.Context, client *api.Client) error {
				tasks, err := submit(ctx, client, requests, filepath.Dir(args[0]))
				if err != nil && len(tasks) == 0 {
					return fmt.Errorf("%s: %w", args[0], err)
				}
				if err != nil {
					err = incompleteError{fmt.Errorf("%s: only the first %d tasks were queued: %w", args[0], len(tasks), err)}
				}
				return errors.Join(show(command, api.Tasks{Tasks: tasks}, func(w io.Writer) { printTasks(w, tasks) }), err)
			})
		},
	}
}

// submit uploads the requests' inputs from dir, queues the requests in as few
// submissions as the API's limits allow, and returns those that were accepted.
func submit(ctx context.Context, client *api.Client, requests []cluster.Request, dir string) (tasks []cluster.Task, err error) {
	if err := uploadInputs(ctx, client, requests, dir); err != nil {
		return nil, err
	}
	pending := slices.Collect(slices.Chunk(requests, api.MaxSubmission))
	for len(pending) > 0 {
		in := api.SubmitInput{Key: rand.Text(), Body: api.Submission{Tasks: pending[0]}}
		// It is not interrupted, since then nobody would know which tasks to cancel.
		accepted, err := persist(ctx, func() (api.Tasks, error) { return api.Submit.Call(context.WithoutCancel(ctx), client, in) })
		refusal, refused := errors.AsType[*api.Error](err)
		if half := len(pending[0]) / 2; refused && refusal.Status == http.StatusRequestEntityTooLarge && half > 0 {
			pending = slices.Replace(pending, 0, 1, pending[0][:half], pending[0][half:])
			continue
		}
		if err != nil {
			return tasks, err
		}
		tasks, pending = append(tasks, accepted.Tasks...), pending[1:]
	}
	return tasks, nil
}

// persist repeats a call that is safe to repeat for long enough to ride out a restart of the placer.
func persist[T any](ctx context.Context, call func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		reply, err := call()
		if err != nil && !mayPass(err) {
			return reply, backoff.Permanent(err)
		}
		return reply, err
	}, backoff.WithMaxElapsedTime(shutdownTimeout))
}

// mayPass reports whether a call failed because the placer is away or busy.
func mayPass(err error) bool {
	failure, answered := errors.AsType[*api.Error](err)
	return !answered || failure.Status == http.StatusServiceUnavailable || failure.Status == http.StatusTooManyRequests
}
