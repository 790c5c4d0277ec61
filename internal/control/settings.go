package control

import (
	"cmp"

	"github.com/snugvm/snug/internal/cluster"
)

// Settings are the operator's choices. The zero value gives the defaults.
type Settings struct {
	Seed   uint64         `json:"-"`
	Limits cluster.Limits `json:"limits"`
	Rules  []cluster.Rule `json:"rules"`
	// LostAfter is how long a host may be silent before it counts as lost.
	LostAfter cluster.Seconds `json:"lost_after"`
	// Scheduler names one of package sched. Empty means fair order with backfill.
	Scheduler string `json:"scheduler"`
	// Users holds each user's allowance. The entry "*" stands for everyone else.
	Users         map[string]Allowance `json:"users"`
	Leases        Leases               `json:"leases"`
	Consolidation Consolidation        `json:"consolidation"`
}

// Allowance is what one user may have.
type Allowance struct {
	// Share weighs the user's claim on a busy cluster. The default is 1.
	Share float64 `json:"share"`
	// Quota caps what the user's running tasks hold together, in the dimensions that it names.
	Quota cluster.Resources `json:"quota"`
	// Waiting caps how many tasks the user may have in the queue.
	Waiting int `json:"waiting"`
}

// Leases are the operator's limits on how long tasks run.
type Leases struct {
	// Longest caps a lease with all its extensions, and is the lease of a task that names none. 0 is no limit.
	Longest cluster.Seconds `json:"longest"`
	// Warning is how long before the end of a lease its task says so.
	Warning cluster.Seconds `json:"warning"`
}

// Validate refuses settings that name something unknown.
func (s *Settings) Validate() error {
	_, err := newScheduler(s)
	return cmp.Or(err, s.Consolidation.validate())
}

func (s Settings) withDefaults() Settings {
	s.LostAfter = cmp.Or(s.LostAfter, 30)
	s.Leases.Warning = cmp.Or(s.Leases.Warning, 10*60)
	return s
}

func (s *Settings) allowance(user string) Allowance {
	allowance, ok := s.Users[user]
	if !ok {
		allowance = s.Users["*"]
	}
	allowance.Share = cmp.Or(allowance.Share, 1)
	allowance.Waiting = cmp.Or(allowance.Waiting, 200_000)
	return allowance
}
