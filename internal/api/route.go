// Package api is the placer's HTTP API and its client. Each route is declared
// once, and both sides are derived from the declaration.
package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Prefix starts the path of every route.
const Prefix = "/api/v1"

// MaxBodyBytes is the largest request body.
const MaxBodyBytes = 16 << 20

// Route is one operation. In is a struct with huma's path, query and header
// tags and an optional Body field; Out is the body of the reply.
type Route[In, Out any] struct {
	method, path string
	role         Role
	summary      string
}

// None is the input of a route that takes none.
type None struct{}

func get[In, Out any](path string, role Role, summary string) Route[In, Out] {
	return Route[In, Out]{http.MethodGet, path, role, summary}
}

func post[In, Out any](path string, role Role, summary string) Route[In, Out] {
	return Route[In, Out]{http.MethodPost, path, role, summary}
}

// Serve answers the route for callers who have its role.
func (r Route[In, Out]) Serve(server *Server, handle func(context.Context, Caller, *In) (Out, error)) {
	type reply struct{ Body Out }
	operation := server.operation(r.method, Prefix+r.path, r.role, r.summary)
	huma.Register(server.huma, operation, func(ctx context.Context, in *In) (*reply, error) {
		out, err := handle(ctx, CallerOf(ctx), in)
		if err != nil {
			return nil, server.explain(err)
		}
		return &reply{out}, nil
	})
}

func (s *Server) operation(method, path string, role Role, summary string) huma.Operation {
	return huma.Operation{
		OperationID:  huma.GenerateOperationID(method, strings.TrimPrefix(path, Prefix), None{}),
		Method:       method,
		Path:         path,
		Summary:      summary,
		Description:  "Needs the role " + string(role) + ".",
		MaxBodyBytes: MaxBodyBytes,
		Middlewares:  huma.Middlewares{s.requireRole(role)},
	}
}
