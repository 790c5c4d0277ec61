package api

import (
	"context"
	"slices"
)

// Role is what a token allows. Each includes those before it.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"   // sees hosts, models and plans
	User     Role = "user"     // also submits tasks, and sees and controls their own
	Operator Role = "operator" // does everything
)

// Includes reports whether r allows all that other does.
func (r Role) Includes(other Role) bool {
	ranks := []Role{Viewer, User, Operator}
	return slices.Index(ranks, r) >= slices.Index(ranks, other)
}

// Caller is who makes a request.
type Caller struct {
	User string `json:"user"`
	Role Role   `json:"role"`
}

// Owns reports whether the caller may see and control what belongs to the user.
func (c Caller) Owns(user string) bool { return c.Role == Operator || c.User == user }

type callerKey struct{}

// CallerOf returns the caller of a request that has passed [Server.Guard].
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
