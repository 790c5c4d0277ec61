package bus

import "github.com/snugvm/snug/internal/cluster"

// What a monitor tells the placer. Only an exit needs its reply, which comes after the commit.
var (
	Reports     = Topic[cluster.Report, Nothing]{toPlacer, "report", 1}
	Started     = Topic[cluster.Started, Nothing]{toPlacer, "started", 1}
	Squeezed    = Topic[cluster.Squeezed, Nothing]{toPlacer, "squeezed", 1}
	Moved       = Topic[cluster.Moved, Nothing]{toPlacer, "moved", 1}
	PlacerExits = Topic[cluster.Exit, Nothing]{toPlacer, "exit", 1024}
)

// AgentExits hands an exit to the agent, which replies once its run is committed.
var AgentExits = Topic[cluster.Exit, Nothing]{toAgent, "exit", 256}

// What the placer tells a monitor. Orders are answered by the topics above, not by replies.
var (
	Start   = Topic[cluster.Start, Nothing]{toMonitor, "start", 16}
	Stop    = Topic[cluster.Stop, Nothing]{toMonitor, "stop", 64}
	Resize  = Topic[cluster.Resize, Nothing]{toMonitor, "resize", 16}
	Migrate = Topic[cluster.Migrate, Nothing]{toMonitor, "migrate", 64}
	Output  = Topic[OutputRequest, []byte]{toMonitor, "output", 8}
	Console = Topic[ConsoleRequest, string]{toMonitor, "console", 8}
)

// MaxOutputBytes is the most output that one reply carries.
const MaxOutputBytes = 512 << 10

// OutputRequest asks for what an attempt printed, from a byte offset.
type OutputRequest struct {
	Attempt cluster.Attempt `json:"attempt"`
	Offset  int64           `json:"offset"`
}

// ConsoleRequest runs a command on one console of an attempt.
type ConsoleRequest struct {
	Attempt cluster.Attempt `json:"attempt"`
	Console string          `json:"console"`
	Input   string          `json:"input"`
}

// The placer keeps a task's parcels, and deals only with the monitor that holds its latest attempt.
var (
	PutParcel = Topic[ParcelPiece, Nothing]{toPlacer, "put-parcel", 16}
	// GetParcel returns the next bytes, and none at the end or if there is no checkpoint.
	GetParcel = Topic[ParcelRequest, []byte]{toPlacer, "get-parcel", 16}
)

// PieceBytes is the most of a parcel that one message carries.
const PieceBytes = 512 << 10

// ParcelPiece is the next piece of an attempt's outputs or checkpoint.
type ParcelPiece struct {
	Attempt cluster.Attempt `json:"attempt"`
	Parcel  cluster.Parcel  `json:"parcel"`
	cluster.Piece
}

// ParcelRequest asks for an attempt's inputs or the checkpoint to start it from, from a byte offset.
type ParcelRequest struct {
	Attempt cluster.Attempt `json:"attempt"`
	Parcel  cluster.Parcel  `json:"parcel"`
	Offset  int64           `json:"offset"`
}
