package cluster

import (
	"fmt"
	"regexp"
	"strconv"
)

// Attempt identifies one try at running a task. Every order and exit carries
// one, so that a late message about an earlier try is recognised.
type Attempt struct {
	Task   string `json:"task"`
	Number int    `json:"number"` // from 1
}

var attemptName = regexp.MustCompile(`^snug-([a-z0-9]{1,32})-([1-9][0-9]{0,8})$`)

// String names the attempt's VM and run. It is safe as a file, cgroup or host name once [Attempt.Valid].
func (a Attempt) String() string { return fmt.Sprintf("snug-%s-%d", a.Task, a.Number) }

// Valid reports whether the attempt could have come from a placer.
func (a Attempt) Valid() bool { return attemptName.MatchString(a.String()) }

// ParseAttempt is the inverse of [Attempt.String].
func ParseAttempt(name string) (Attempt, bool) {
	match := attemptName.FindStringSubmatch(name)
	if match == nil {
		return Attempt{}, false
	}
	number, err := strconv.Atoi(match[2])
	return Attempt{match[1], number}, err == nil
}
