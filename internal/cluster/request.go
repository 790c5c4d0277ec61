package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Kind is the form that a task's VM takes.
type Kind string

// The kinds of task.
const (
	KindProcess Kind = "process"
	KindKVM     Kind = "kvm"
	KindLXC     Kind = "lxc"
	KindRouter  Kind = "router"
)

// Kinds lists every kind.
func Kinds() []Kind { return []Kind{KindProcess, KindKVM, KindLXC, KindRouter} }

// Limits on one request.
const (
	MaxNameBytes    = 256
	MaxKeys         = 16 // of its resources, and of the labels that it requires
	MaxParams       = 64
	MaxCommandBytes = 256 << 10 // the command and its environment together
	MaxPriority     = 1000
)

// Request is a task as its user states it.
type Request struct {
	Name string `json:"name"`
	Workload
	Kind    Kind              `json:"kind,omitempty"` // default: a process
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Workdir string            `json:"workdir,omitempty"` // default: a fresh directory for each attempt
	// Inputs are carried from the user's machine to the fresh directory, and Outputs, which may be patterns, back.
	Inputs  []string `json:"inputs,omitempty"`
	Outputs []string `json:"outputs,omitempty"`
	// Upload names the archive of the inputs, which the client sends before it submits.
	Upload string `json:"upload,omitempty"`
	// Resources given here are not predicted.
	Resources Resources `json:"resources,omitempty"`
	// Requires are labels that its host must have.
	Requires map[string]string `json:"requires,omitempty"`
	// Lease is how long it may run.
	Lease Seconds `json:"lease_s,omitempty"`
	// Repeatable says whether it may be run again; see [Request.MayRepeat].
	Repeatable *bool `json:"repeatable,omitempty"`
	// Priority orders the queue, highest first.
	Priority int `json:"priority,omitempty"`
	// Deadline is how soon after submission it should have ended.
	Deadline Seconds `json:"deadline_s,omitempty"`
	// Parallel holds it back while its user has this many tasks of its image running.
	Parallel int `json:"parallel,omitempty"`

	// SSHKey is a public key that may log in to a guest.
	SSHKey string `json:"ssh_key,omitempty"`
	// Lab is the network of a router task.
	Lab *Lab `json:"lab,omitempty"`
}

// KindOrDefault returns the request's kind.
func (r *Request) KindOrDefault() Kind {
	if r.Kind == "" {
		return KindProcess
	}
	return r.Kind
}

// MayRepeat reports whether the task may be run again: by default a process may and a guest may not.
func (r *Request) MayRepeat() bool {
	if r.Repeatable != nil {
		return *r.Repeatable
	}
	return r.KindOrDefault() == KindProcess
}

// FieldError says which key of a request is wrong, so that a reader can add its line.
type FieldError struct {
	Key string
	Err error
}

func (e *FieldError) Error() string { return e.Key + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

func fieldError(key string, err error) error {
	if err == nil {
		return nil
	}
	return &FieldError{key, err}
}

// Validate returns a [FieldError] for the first thing wrong with the request.
func (r *Request) Validate() error {
	return cmp.Or(
		fieldError("name", ValidateName(r.Name)),
		r.Workload.Validate(),
		fieldError("kind", oneOf("kind", r.KindOrDefault(), Kinds())),
		fieldError("command", r.validateCommand()),
		fieldError("env", validateEnv(r.Env)),
		fieldError("inputs", r.validateInputs()),
		fieldError("outputs", r.validateOutputs()),
		fieldError("upload", r.validateUpload()),
		fieldError("resources", validateResources(r.Resources)),
		fieldError("requires", validateRequires(r.Requires)),
		fieldError("lease", validateAmount(float64(r.Lease))),
		fieldError("deadline", validateAmount(float64(r.Deadline))),
		fieldError("parallel", validateAmount(float64(r.Parallel))),
		fieldError("priority", validatePriority(r.Priority)),
		fieldError("lab", r.validateLab()),
	)
}

// Validate returns a [FieldError] for the first thing wrong with the workload.
func (w *Workload) Validate() error {
	return cmp.Or(
		fieldError("image", ValidateName(w.Image)),
		fieldError("category", w.Category.Validate()),
		fieldError("params", validateParams(w.Params)),
	)
}

// ValidateName refuses a name that is empty, too long or not printable.
func ValidateName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("is missing")
	case len(name) > MaxNameBytes:
		return fmt.Errorf("is longer than %d bytes", MaxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%q is not printable text", name)
	}
	return nil
}

func (r *Request) validateCommand() error {
	if r.KindOrDefault() == KindProcess && (len(r.Command) == 0 || r.Command[0] == "") {
		return errors.New("a process needs a program to run")
	}
	size := len(r.Workdir) + len(r.SSHKey)
	for _, argument := range r.Command {
		if strings.ContainsRune(argument, 0) {
			return errors.New("an argument holds a NUL byte")
		}
		size += len(argument) + 1
	}
	for name, value := range r.Env {
		size += len(name) + len(value) + 2
	}
	if size > MaxCommandBytes {
		return fmt.Errorf("with its environment it is longer than %d KiB", MaxCommandBytes>>10)
	}
	return nil
}

func (r *Request) validateLab() error {
	switch isRouter := r.Kind == KindRouter; {
	case isRouter && r.Lab == nil:
		return errors.New("a router task needs a lab")
	case isRouter:
		return r.Lab.Validate()
	case r.Lab != nil:
		return errors.New("only a task of kind router has a lab")
	}
	return nil
}

func validateEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(env[name], 0) {
			return fmt.Errorf("%q cannot be an environment variable", name)
		}
	}
	return nil
}

func validateParams(params Params) error {
	if len(params) > MaxParams {
		return fmt.Errorf("there are more than %d", MaxParams)
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if err := ValidateName(name); err != nil {
			return fmt.Errorf("a name %w", err)
		}
		err := validateAmount(params[name].Number)
		if params[name].IsText() {
			err = ValidateName(params[name].Text)
		}
		if err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	return nil
}

func validateRequires(labels map[string]string) error {
	if len(labels) > MaxKeys {
		return fmt.Errorf("there are more than %d", MaxKeys)
	}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		if err := cmp.Or(ValidateName(label), ValidateName(labels[label])); err != nil {
			return fmt.Errorf("a label's name or value %w", err)
		}
	}
	return nil
}

func validateResources(resources Resources) error {
	if len(resources) > MaxKeys {
		return fmt.Errorf("there are more than %d", MaxKeys)
	}
	for _, dimension := range resources.Dimensions() {
		amount := resources[dimension]
		if err := cmp.Or(ValidateName(dimension), validateAmount(amount)); err != nil {
			return fmt.Errorf("%s %w", dimension, err)
		}
		if dimension == CPU && amount < 0.01 {
			return fmt.Errorf("cpu is %v, under a hundredth of a core", amount)
		}
		if dimension == Memory && amount < 1<<20 {
			return fmt.Errorf("memory is %v bytes, under 1 MiB: give it a unit, as in 512MiB", amount)
		}
	}
	return nil
}

func validateAmount(amount float64) error {
	if amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0) {
		return fmt.Errorf("must be finite and not negative, but is %v", amount)
	}
	return nil
}

func validatePriority(priority int) error {
	if priority < -MaxPriority || priority > MaxPriority {
		return fmt.Errorf("must be between %d and %d", -MaxPriority, MaxPriority)
	}
	return nil
}
