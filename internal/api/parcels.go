package api

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/snugvm/snug/internal/cluster"
)

// PieceBytes is the most of a parcel that one request or reply carries.
// Pieces travel as plain bytes, which is many times faster than inside JSON.
const PieceBytes = 4 << 20

const binaryType = "application/octet-stream"

func (s *Server) parcelOperation(id, method, path, summary string) huma.Operation {
	return huma.Operation{
		OperationID: id, Method: method, Path: Prefix + path, Summary: summary, Description: "Needs the role user.",
		MaxBodyBytes: MaxBodyBytes, Middlewares: huma.Middlewares{s.requireRole(User)},
		// The default would fail on a line slower than a piece in five seconds.
		BodyReadTimeout: 5 * time.Minute,
	}
}

// ServeUploads answers [Client.Upload].
func (s *Server) ServeUploads(take func(caller Caller, name string, piece cluster.Piece) error) {
	type input struct {
		Name     string `path:"name" doc:"Chosen by the caller, and theirs alone."`
		Offset   int64  `query:"offset" minimum:"0"`
		Last     bool   `query:"last"`
		Checksum uint32 `query:"checksum" doc:"With the last piece, the CRC-32 of the whole."`
		RawBody  []byte `contentType:"application/octet-stream"`
	}
	operation := s.parcelOperation("post-upload", http.MethodPost, "/uploads/{name}", "Add a piece to a tar archive of inputs, which tasks then name as their upload")
	huma.Register(s.huma, operation, func(ctx context.Context, in *input) (*struct{}, error) {
		if err := take(CallerOf(ctx), in.Name, cluster.Piece{Offset: in.Offset, Data: in.RawBody, Last: in.Last, Checksum: in.Checksum}); err != nil {
			return nil, s.explain(err)
		}
		return nil, nil
	})
}

// Upload sends the next piece of an archive of inputs.
func (c *Client) Upload(ctx context.Context, name string, piece cluster.Piece) error {
	path := fmt.Sprintf("%s/uploads/%s?offset=%d&last=%t&checksum=%d", Prefix, url.PathEscape(name), piece.Offset, piece.Last, piece.Checksum)
	reply, err := c.Do(ctx, http.MethodPost, path, http.Header{"Content-Type": {binaryType}}, bytes.NewReader(piece.Data))
	if err != nil {
		return err
	}
	return reply.Close()
}

// ServeOutputs answers [Client.Outputs].
func (s *Server) ServeOutputs(read func(caller Caller, task string, offset int64) ([]byte, error)) {
	type input struct {
		TaskPath
		Offset int64 `query:"offset" minimum:"0"`
	}
	type reply struct {
		Type string `header:"Content-Type"`
		Body []byte
	}
	operation := s.parcelOperation("get-task-outputs", http.MethodGet, "/tasks/{id}/outputs", "Read the next piece of the tar archive of an ended task's outputs")
	huma.Register(s.huma, operation, func(ctx context.Context, in *input) (*reply, error) {
		data, err := read(CallerOf(ctx), in.ID, in.Offset)
		if err != nil {
			return nil, s.explain(err)
		}
		return &reply{binaryType, data}, nil
	})
}

// Outputs returns the next bytes of the archive of a task's outputs, and none at its end.
func (c *Client) Outputs(ctx context.Context, task string, offset int64) ([]byte, error) {
	reply, err := c.Do(ctx, http.MethodGet, fmt.Sprintf("%s/tasks/%s/outputs?offset=%d", Prefix, url.PathEscape(task), offset), nil, nil)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(io.LimitReader(reply, PieceBytes))
}
