// Package taskfile reads the file of tasks that a user submits.
package taskfile

import (
	"errors"
	"io"
	"path/filepath"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// Limits on one file.
const (
	MaxTasks = 100_000
	// maxDefaultValues bounds the values that the defaults add to all tasks together.
	maxDefaultValues = 2_000_000
)

// Read reads a task file in YAML or JSON, and returns requests that are valid.
func Read(path string) ([]cluster.Request, error) { return format.ReadFile(path, Parse) }

// Parse is [Read] for an open file. A relative workdir starts at the directory of name.
func Parse(name string, content io.Reader) ([]cluster.Request, error) {
	root, err := format.ParseDocument(name, content)
	if err != nil {
		return nil, err
	}
	directory, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	var file struct {
		Defaults cluster.Request `json:"defaults"`
		Tasks    format.Value    `json:"tasks"`
	}
	root.Decode(&file)
	defaults, count := file.Defaults, file.Tasks.Len()
	switch {
	case count == 0 || count > MaxTasks:
		root.At("tasks").Failf("a task file holds a list of 1 to %d tasks", MaxTasks)
	case count*(len(defaults.Env)+len(defaults.Params)+len(defaults.Resources)+len(defaults.Requires)) > maxDefaultValues:
		root.At("defaults").Failf("they add more than %d values to the tasks: split the file", maxDefaultValues)
	}

	var requests []cluster.Request
	seen := seenTasks{map[string]format.Value{}, map[string]cluster.Category{}}
	for _, item := range file.Tasks.Items() {
		request := defaults
		item.Decode(&request)
		if request.Workdir != "" && !filepath.IsAbs(request.Workdir) {
			request.Workdir = filepath.Join(directory, request.Workdir)
		}
		blame(request.Validate(), item, root.At("defaults"))
		seen.add(&request, item)
		requests = append(requests, request)
	}
	if err := root.Err(); err != nil {
		return nil, err
	}
	return requests, nil
}

// blame reports a request's error at the key that it concerns, in the task or else in the defaults.
func blame(err error, task, defaults format.Value) {
	if field, ok := errors.AsType[*cluster.FieldError](err); ok {
		for _, mapping := range []format.Value{task, defaults} {
			if value := mapping.Get(field.Key); value.IsSet() {
				value.Fail(field.Err)
			}
		}
	}
	task.Fail(err)
}

// seenTasks checks each task against those before it.
type seenTasks struct {
	names      map[string]format.Value
	categories map[string]cluster.Category // of each image
}

func (s seenTasks) add(request *cluster.Request, item format.Value) {
	if first, twice := s.names[request.Name]; twice {
		item.At("name").Failf("%q is also the name of the task on line %d", request.Name, first.Position().Line)
	}
	if category, ok := s.categories[request.Image]; ok && category != request.Category {
		item.At("category").Failf("an earlier task put image %q in category %s, and an image has only one", request.Image, category)
	}
	s.names[request.Name], s.categories[request.Image] = item, request.Category
}
