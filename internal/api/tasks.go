package api

import "github.com/snugvm/snug/internal/cluster"

// Routes for tasks. A task of another user is not found, except by an operator.
var (
	Submit     = post[SubmitInput, Tasks]("/tasks", User, "Queue tasks, all or none")
	ListTasks  = get[TaskQuery, Tasks]("/tasks", Viewer, "List tasks, newest first")
	GetTask    = get[TaskPath, cluster.Task]("/tasks/{id}", Viewer, "Describe a task")
	WaitTasks  = post[WaitInput, Tasks]("/tasks/wait", Viewer, "Wait until some of the tasks have ended, and return those")
	Cancel     = post[TaskPath, cluster.Task]("/tasks/{id}/cancel", User, "End a task")
	Extend     = post[ExtendInput, cluster.Task]("/tasks/{id}/extend", User, "Lengthen a task's lease")
	GetOutput  = get[OutputQuery, Output]("/tasks/{id}/output", User, "Read what a task printed")
	Console    = post[ConsoleInput, ConsoleOutput]("/tasks/{id}/console", User, "Run a command on a router's console")
	TaskSeries = get[TaskSeriesQuery, cluster.SeriesPage]("/tasks/{id}/samples", Viewer, "Read what a task used over time")
)

// MaxSubmission is the most tasks that one request submits, and MaxPage the most items that one lists.
const (
	MaxSubmission = 10_000
	MaxPage       = 1000
)

// SubmitInput is the input of [Submit].
type SubmitInput struct {
	Key  string `header:"Idempotency-Key" maxLength:"128" doc:"A submission repeated under one key within a day queues its tasks once."`
	Body Submission
}

// Submission is some tasks to queue.
type Submission struct {
	Tasks []cluster.Request `json:"tasks" minItems:"1" maxItems:"10000"`
}

// Tasks is a list of tasks.
type Tasks struct {
	Tasks []cluster.Task `json:"tasks"`
	Next  string         `json:"next,omitempty" doc:"The cursor of the following page, if there is one."`
}

// Paging asks for one page of a list.
type Paging struct {
	Cursor string `query:"cursor"`
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

// TaskQuery is the input of [ListTasks].
type TaskQuery struct {
	Paging
	States []string `query:"state" enum:"waiting,starting,running,stopping,succeeded,failed,cancelled,expired"`
	User   string   `query:"user"`
	Image  string   `query:"image"`
	Name   string   `query:"name"`
	Search string   `query:"search" doc:"Part of the ID, name or image, in any letter case."`
}

// TaskPath names a task.
type TaskPath struct {
	ID string `path:"id" maxLength:"32"`
}

// WaitInput is the input of [WaitTasks].
type WaitInput struct{ Body Wait }

// Wait names tasks to wait for.
type Wait struct {
	IDs     []string        `json:"ids" minItems:"1" maxItems:"1000"`
	Timeout cluster.Seconds `json:"timeout_s" minimum:"0" maximum:"60" doc:"After this long the list comes back empty."`
}

// ExtendInput is the input of [Extend].
type ExtendInput struct {
	TaskPath
	Body Extension
}

// Extension is time to add to a lease.
type Extension struct {
	By cluster.Seconds `json:"by_s" exclusiveMinimum:"0"`
}

// AttemptQuery names one attempt of a task.
type AttemptQuery struct {
	TaskPath
	Attempt int `query:"attempt" minimum:"0" doc:"The default is the latest."`
}

// OutputQuery is the input of [GetOutput].
type OutputQuery struct {
	AttemptQuery
	Offset int64 `query:"offset" minimum:"0"`
}

// Output is a piece of an attempt's standard output and error. It is empty at the end.
type Output struct {
	Attempt int    `json:"attempt"`
	Data    []byte `json:"data"`
	// Ended means that the attempt had ended before this was read, so no more will be written.
	Ended bool `json:"ended"`
}

// ConsoleInput is the input of [Console].
type ConsoleInput struct {
	TaskPath
	Body ConsoleCommand
}

// ConsoleCommand is input for one router of a lab.
type ConsoleCommand struct {
	Router string `json:"router" maxLength:"32"`
	Input  string `json:"input" maxLength:"16384"`
}

// ConsoleOutput is what a console printed.
type ConsoleOutput struct {
	Output string `json:"output"`
}

// TaskSeriesQuery is the input of [TaskSeries].
type TaskSeriesQuery struct {
	AttemptQuery
	SeriesWindow
}
