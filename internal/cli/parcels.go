package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format/archive"
)

// uploadInputs sends each distinct list of inputs once, and names its upload in the requests. Paths start at dir.
func uploadInputs(ctx context.Context, client *api.Client, requests []cluster.Request, dir string) error {
	uploads := make(map[string]string)
	for i := range requests {
		request := &requests[i]
		if len(request.Inputs) == 0 {
			continue
		}
		key := strings.Join(request.Inputs, "\x00")
		if uploads[key] == "" {
			var err error
			if uploads[key], err = upload(ctx, client, request.Inputs, dir); err != nil {
				return fmt.Errorf("the inputs of task %q: %w", request.Name, err)
			}
		}
		request.Upload = uploads[key]
	}
	return nil
}

func upload(ctx context.Context, client *api.Client, inputs []string, dir string) (name string, err error) {
	entries := make([]archive.Entry, len(inputs))
	for i, input := range inputs {
		if entries[i] = (archive.Entry{Source: input, Name: cluster.InputName(input)}); !filepath.IsAbs(input) {
			entries[i].Source = filepath.Join(dir, input)
		}
	}
	name = rand.Text()
	pack := func(w io.Writer) error { return archive.Packer{Open: os.OpenFile}.Pack(w, entries) }
	return name, archive.Send(pack, api.PieceBytes, func(piece cluster.Piece) error { return client.Upload(ctx, name, piece) })
}

func addOutputsFlag(command *cobra.Command) {
	command.Flags().String("outputs", "outputs", "save each task's outputs in a new directory of its name, in this `directory`")
}

// savedOutputs says where a task's outputs went.
type savedOutputs struct {
	ID        string `json:"id"`
	Directory string `json:"directory"`
}

func fetchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "fetch TASK",
		Short:   "Save the outputs of a task that has ended",
		Example: "  snug fetch sort-logs --outputs results",
		Args:    cobra.ExactArgs(1),
		RunE: online(askStore, func(command *cobra.Command, args []string, client *api.Client) error {
			task, err := findTask(command, client, args[0])
			if err != nil {
				return err
			}
			dir, err := saveOutputs(command, client, &task)
			if err != nil {
				return err
			}
			return show(command, savedOutputs{task.ID, dir}, func(w io.Writer) { fmt.Fprintln(w, dir) })
		}),
	}
	addOutputsFlag(command)
	return command
}

// saveAllOutputs saves what the tasks have sent, and goes on after a failure.
func saveAllOutputs(command *cobra.Command, client *api.Client, tasks []cluster.Task) error {
	var errs []error
	for i := range tasks {
		task := &tasks[i]
		if len(task.Outputs) == 0 {
			continue
		}
		dir, err := saveOutputs(command, client, task)
		failure, answered := errors.AsType[*api.Error](err)
		sentNone := errors.Is(err, errNoOutputs) || answered && failure.Status == http.StatusNotFound
		if err == nil {
			fmt.Fprintf(command.ErrOrStderr(), "the outputs of %s are in %s\n", task.Name, dir)
		} else if !sentNone || task.State == cluster.TaskSucceeded {
			errs = append(errs, fmt.Errorf("the outputs of %s were not saved (snug fetch %s tries again): %w", task.Name, task.ID, err))
		}
	}
	return errors.Join(errs...)
}

var errNoOutputs = errors.New("the task made none of its outputs")

// saveOutputs unpacks a task's outputs into a directory that did not exist, and returns that.
func saveOutputs(command *cobra.Command, client *api.Client, task *cluster.Task) (dir string, err error) {
	parent, ctx := command.Flag("outputs").Value.String(), command.Context()
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return "", err
	}
	partial := filepath.Join(parent, ".partial-"+rand.Text())
	if err := os.Mkdir(partial, 0o777); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	files, err := archive.Unpack(archive.Receive(func(offset int64) ([]byte, error) {
		return persist(ctx, func() ([]byte, error) { return client.Outputs(ctx, task.ID, offset) })
	}), partial)
	if err != nil {
		return "", err
	}
	if files == 0 {
		return "", errNoOutputs
	}
	name := task.Name
	if strings.Contains(name, "/") || strings.HasPrefix(name, ".") || len(name) > 200 {
		name = url.PathEscape(task.ID)
	}
	// Renaming never replaces a directory that holds something, nor a file.
	for _, candidate := range []string{name, name + "." + url.PathEscape(task.ID)} {
		dir = filepath.Join(parent, candidate)
		if err = os.Rename(partial, dir); err == nil {
			return dir, nil
		}
	}
	if _, exists := os.Lstat(dir); exists == nil {
		err = fmt.Errorf("%s exists: move it, or name another directory with --outputs", dir)
	}
	return "", err
}
