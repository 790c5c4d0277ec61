package bus

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// What the placer asks the agent.
var (
	// Predict answers each question, in order.
	Predict = Topic[[]cluster.Question, []Answer]{toAgent, "predict", 16}
	// AgentPresent is answered by the active agent, so that a second can be refused.
	AgentPresent = Topic[Nothing, Nothing]{toAgent, "present", 1}
	// Admit ties each image to its category, durably, and refuses the lot if one
	// is already in another or has a parameter that is a near miss of one it uses.
	Admit = Topic[[]cluster.Workload, Nothing]{toAgent, "admit", 64}
)

// Answer is a prediction, or the reason why its question has none.
type Answer struct {
	Prediction cluster.Prediction `json:"prediction,omitzero"`
	Refusal    string             `json:"refusal,omitempty"`
}

// What users ask the agent, through the placer. An unknown image or category is refused.
var (
	// Train refits the models in scope and answers when they are stored, which can take minutes.
	Train = Topic[cluster.Scope, Trained]{toAgent, "train", 4}
	// Models lists the categories and then the images, by name.
	Models = Topic[PageRequest, Page[cluster.ModelStatus]]{toAgent, "models", 4}
	// ModelDetail describes the model of one image, or else of one category.
	ModelDetail = Topic[cluster.Scope, cluster.ModelDetail]{toAgent, "model", 4}
	// RollBack returns one image, or else one category, to its previous net.
	RollBack = Topic[cluster.Scope, cluster.ModelStatus]{toAgent, "rollback", 1}
	// ImportRuns stores all of the runs or none, and answers with how many were new. See [Chunks].
	ImportRuns = Topic[[]cluster.Run, int]{toAgent, "import", 1}
	// ExportRuns lists runs in the order in which they were stored.
	ExportRuns = Topic[PageRequest, Page[cluster.Run]]{toAgent, "export", 4}
	// History answers from the stored samples.
	History = Topic[cluster.SeriesQuery, cluster.SeriesPage]{toAgent, "history", 4}
	// Backup reads a snapshot of the agent's store piece by piece. See [CopyBackup].
	Backup = Topic[BackupRequest, BackupPiece]{toAgent, "backup", 4}
)

// Trained is the outcome of [Train].
type Trained struct {
	Replaced int `json:"replaced"`
	Kept     int `json:"kept"`
	// Models holds as many of the results as fit a message.
	Models []cluster.Training `json:"models"`
}

// PageRequest asks for the first page of a list, or with a cursor for a later one.
type PageRequest struct {
	cluster.Scope
	Cursor string `json:"cursor,omitempty"`
}

// Page is part of a list. Next is the cursor of the following page, and empty on the last.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// MaxPageBytes is how much JSON a page or chunk holds, safely under NATS's limit of 1 MB.
const MaxPageBytes = 768 << 10

// Chunks splits items into lists that each fit a message.
func Chunks[T any](items []T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start, size := 0, 0
		for i, item := range items {
			// An item that cannot be encoded fails where its chunk is sent.
			data, _ := json.Marshal(item)
			if size += len(data) + 1; size > MaxPageBytes && i > start {
				if !yield(items[start:i]) {
					return
				}
				start, size = i, len(data)+1
			}
		}
		if start < len(items) {
			yield(items[start:])
		}
	}
}

// BackupRequest asks for the next piece of a snapshot, or with no Snapshot takes a new one.
type BackupRequest struct {
	Snapshot string `json:"snapshot,omitempty"`
}

// BackupPiece is the next bytes of a snapshot.
type BackupPiece struct {
	Snapshot string `json:"snapshot"`
	Data     []byte `json:"data"`
	Last     bool   `json:"last,omitempty"`
}

// CopyBackup writes a consistent copy of the agent's store, while the agent goes on working.
func CopyBackup(ctx context.Context, conn *Conn, to io.Writer) error {
	for piece := (BackupPiece{}); !piece.Last; {
		pieceCtx, cancel := context.WithTimeout(ctx, 30*time.Second)
		var err error
		piece, err = Backup.Ask(pieceCtx, conn, BackupRequest{piece.Snapshot})
		cancel()
		if err == nil {
			_, err = to.Write(piece.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
