package cluster

import "time"

// TaskState is where a task is in its life.
type TaskState string

// The states of a task. The last four are final.
const (
	TaskWaiting   TaskState = "waiting"
	TaskStarting  TaskState = "starting"
	TaskRunning   TaskState = "running"
	TaskStopping  TaskState = "stopping"
	TaskSucceeded TaskState = "succeeded"
	TaskFailed    TaskState = "failed"
	TaskCancelled TaskState = "cancelled"
	TaskExpired   TaskState = "expired" // it ran to the end of its lease
)

// TaskStates lists every state.
func TaskStates() []TaskState {
	return []TaskState{TaskWaiting, TaskStarting, TaskRunning, TaskStopping, TaskSucceeded, TaskFailed, TaskCancelled, TaskExpired}
}

// Final reports whether a task in this state has ended for good.
func (s TaskState) Final() bool {
	return s == TaskSucceeded || s == TaskFailed || s == TaskCancelled || s == TaskExpired
}

// Task is an accepted request and all that has become of it.
type Task struct {
	// ID is unique, and IDs sort in the order of submission.
	ID   string `json:"id"`
	User string `json:"user"`
	Request

	State TaskState `json:"state"`
	// Reason says why it is in that state: what it waits for, or why it failed.
	Reason   string `json:"reason,omitempty"`
	Attempts int    `json:"attempts"`
	Host     string `json:"host,omitempty"`
	Connect  string `json:"connect,omitempty"`

	// Model and ModelRuns say where Spec, the size of the first attempt, came from.
	Model     Model `json:"model,omitempty"`
	ModelRuns int   `json:"model_runs,omitempty"`
	Spec      Spec  `json:"spec,omitzero"`
	// Allocated is the size of the latest attempt, after any growth.
	Allocated Spec `json:"allocated,omitzero"`
	// Used and Status are those of the latest attempt that ended.
	Used   Usage `json:"used"`
	Status int   `json:"status"`

	SubmittedAt    time.Time    `json:"submitted_at"`
	EstimatedStart time.Time    `json:"estimated_start,omitzero"`
	StartedAt      time.Time    `json:"started_at,omitzero"`
	LeaseEndsAt    time.Time    `json:"lease_ends_at,omitzero"`
	FinishedAt     time.Time    `json:"finished_at,omitzero"`
	History        []Transition `json:"history,omitempty"`
}

// Attempt returns the task's latest attempt.
func (t *Task) Attempt() Attempt { return Attempt{t.ID, t.Attempts} }

// Transition is one entry in a task's history.
type Transition struct {
	At      time.Time `json:"at"`
	State   TaskState `json:"state"`
	Attempt int       `json:"attempt,omitempty"`
	Host    string    `json:"host,omitempty"`
	Reason  string    `json:"reason,omitempty"`
}

// Action is an entry in the log of what snug or an operator did to the cluster.
type Action struct {
	At      time.Time `json:"at"`
	Verb    string    `json:"verb"`    // such as "move", "power off" or "drain"
	Subject string    `json:"subject"` // the host or VM
	Reason  string    `json:"reason"`
}
