package api

import "github.com/snugvm/snug/internal/cluster"

// PieceBytes is the most of a parcel that one request or reply carries.
const PieceBytes = 4 << 20

// The routes for a task's files.
var (
	Upload     = post[UploadInput, None]("/uploads/{name}", User, "Add a piece to a tar archive of inputs, which tasks then name as their upload")
	GetOutputs = get[OutputsQuery, Outputs]("/tasks/{id}/outputs", User, "Read the tar archive of an ended task's outputs")
)

// UploadInput is the input of [Upload].
type UploadInput struct {
	Name string `path:"name" doc:"Chosen by the caller, and theirs alone"`
	Body cluster.Piece
}

// OutputsQuery is the input of [GetOutputs].
type OutputsQuery struct {
	TaskPath
	Offset int64 `query:"offset" minimum:"0"`
}

// Outputs is the next bytes of an archive, and none at its end.
type Outputs struct {
	Data []byte `json:"data"`
}
