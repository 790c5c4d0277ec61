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

// A task's newest checkpoint is kept by the placer, which takes it from and
// gives it to only the monitor that holds the task's latest attempt.
var (
	PutCheckpoint = Topic[CheckpointChunk, Nothing]{toPlacer, "put-checkpoint", 8}
	// GetCheckpoint returns the next bytes, and none at the end or if there is no checkpoint.
	GetCheckpoint = Topic[CheckpointRequest, []byte]{toPlacer, "get-checkpoint", 8}
)

// CheckpointChunkBytes is the most of a checkpoint that one message carries.
const CheckpointChunkBytes = 512 << 10

// CheckpointChunk is the next part of a checkpoint. Offset 0 begins a new one.
type CheckpointChunk struct {
	Attempt cluster.Attempt `json:"attempt"`
	Offset  int64           `json:"offset"`
	Data    []byte          `json:"data"`
	// The last chunk has the CRC-32 of the whole, and is answered once that is durable.
	Last     bool   `json:"last,omitempty"`
	Checksum uint32 `json:"checksum,omitempty"`
}

// CheckpointRequest asks for the checkpoint that an attempt is to start from, from a byte offset.
type CheckpointRequest struct {
	Attempt cluster.Attempt `json:"attempt"`
	Offset  int64           `json:"offset"`
}
