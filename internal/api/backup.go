package api

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

// The stores that can be backed up.
const (
	PlacerStore = "placer"
	AgentStore  = "agent"
)

const backupPath = Prefix + "/backup/"

// ServeBackup streams to operators what write writes for the named store.
func ServeBackup(server *Server, write func(ctx context.Context, store string, to io.Writer) error) {
	type input struct {
		Store string `path:"store" enum:"placer,agent"`
	}
	operation := server.operation(http.MethodGet, backupPath+"{store}", Operator, "Download a consistent copy of a store")
	huma.Register(server.huma, operation, func(_ context.Context, in *input) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			ctx.SetHeader("Content-Type", "application/octet-stream")
			body := &watchedWriter{Writer: ctx.BodyWriter()}
			switch err := write(ctx.Context(), in.Store, body); {
			case err != nil && body.begun:
				// Only a broken connection tells the client that the copy is not whole.
				panic(http.ErrAbortHandler)
			case err != nil:
				_ = huma.WriteErr(server.huma, ctx, http.StatusServiceUnavailable, err.Error())
			}
		}}, nil
	})
}

type watchedWriter struct {
	io.Writer
	begun bool
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	w.begun = true
	return w.Writer.Write(data)
}

// Backup returns a copy of the named store, for the caller to close.
func (c *Client) Backup(ctx context.Context, store string) (io.ReadCloser, error) {
	return c.Do(ctx, http.MethodGet, backupPath+store, nil, nil)
}
