package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/time/rate"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/store"
)

// Each user may make this many requests a second, in bursts of up to requestBurst.
const (
	requestRate  = 5000
	requestBurst = 10_000
)

// Server is the API's HTTP handler. Routes are added by [Route.Serve].
type Server struct {
	mux          *http.ServeMux
	huma         huma.API
	authenticate func(token string) (Caller, bool)
	limiters     sync.Map // user name to *rate.Limiter
	log          *slog.Logger
}

// NewServer returns a server that knows callers by their bearer token.
func NewServer(authenticate func(token string) (Caller, bool), log *slog.Logger) *Server {
	config := huma.DefaultConfig("snug", "1")
	config.OpenAPIPath = Prefix + "/openapi"
	// huma's documentation page and schema links would load from elsewhere.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Transformers = append(config.Transformers, withoutValues)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[cluster.Maybe](), reflect.TypeFor[maybeSchema]())
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[cluster.Param](), reflect.TypeFor[paramSchema]())

	mux := http.NewServeMux()
	return &Server{mux: mux, huma: humago.New(mux, config), authenticate: authenticate, log: log}
}

// withoutValues keeps a refused body, which may be large or hold secrets, out of the error.
func withoutValues(_ huma.Context, _ string, reply any) (any, error) {
	if problem, ok := reply.(*huma.ErrorModel); ok {
		problem.Errors = problem.Errors[:min(len(problem.Errors), 20)]
		for _, detail := range problem.Errors {
			detail.Value = nil
		}
	}
	return reply, nil
}

type (
	maybeSchema struct{}
	paramSchema struct{}
)

func (maybeSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeNumber, Nullable: true}
}

func (paramSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeNumber}, {Type: huma.TypeString}}}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Guard(Viewer, s.mux).ServeHTTP(w, r)
}

// Guard lets a request through only with a token that has the role, and within its user's rate.
func (s *Server) Guard(role Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		caller, ok := s.authenticate(token)
		switch {
		case !ok:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, http.StatusUnauthorized, "the token is missing, wrong or revoked")
		case !caller.Role.Includes(role):
			writeProblem(w, http.StatusForbidden, lacksRole(caller, role))
		case !s.limiter(caller.User).Allow():
			w.Header().Set("Retry-After", "1")
			writeProblem(w, http.StatusTooManyRequests, fmt.Sprintf("a user may make %d requests a second", requestRate))
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
		}
	})
}

func (s *Server) limiter(user string) *rate.Limiter {
	limiter, ok := s.limiters.Load(user)
	if !ok {
		limiter, _ = s.limiters.LoadOrStore(user, rate.NewLimiter(requestRate, requestBurst))
	}
	return limiter.(*rate.Limiter)
}

// requireRole turns a caller away before the request's body is read.
func (s *Server) requireRole(role Role) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		if caller := CallerOf(ctx.Context()); !caller.Role.Includes(role) {
			_ = huma.WriteErr(s.huma, ctx, http.StatusForbidden, lacksRole(caller, role))
			return
		}
		next(ctx)
	}
}

func lacksRole(caller Caller, role Role) string {
	return fmt.Sprintf("that needs the role %s, and this token has %s", role, caller.Role)
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail))
}

// NotFound is the error for something that does not exist, or that the caller may not know of.
func NotFound(format string, args ...any) error {
	return huma.Error404NotFound(fmt.Sprintf(format, args...))
}

// Refuse is the error for a request that is at fault.
func Refuse(format string, args ...any) error {
	return huma.Error422UnprocessableEntity(fmt.Sprintf(format, args...))
}

// explain gives an error the status that says whose fault it is.
func (s *Server) explain(err error) error {
	_, hasStatus := errors.AsType[huma.StatusError](err)
	_, byAgent := errors.AsType[*bus.Refusal](err)
	_, byControl := errors.AsType[*control.Refusal](err)
	switch {
	case hasStatus:
		return err
	case byAgent || byControl:
		return Refuse("%v", err)
	case errors.Is(err, bus.ErrAway), errors.Is(err, context.Canceled):
		return huma.Error503ServiceUnavailable(err.Error())
	case errors.Is(err, store.ErrDiskFull):
		return huma.NewError(http.StatusInsufficientStorage, err.Error())
	}
	s.log.Error("a request failed", "error", err)
	return huma.Error500InternalServerError(err.Error())
}
