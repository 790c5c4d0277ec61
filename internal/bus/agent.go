package bus

import "github.com/snugvm/snug/internal/cluster"

// What the placer asks the agent.
var (
	// Predict answers each question, in order.
	Predict = Topic[[]cluster.Question, []Answer]{toAgent, "predict", 16}
	// Admit ties each image to its category, durably, and refuses the lot if one
	// is already in another or has a parameter that is a near miss of one it uses.
	Admit = Topic[[]cluster.Workload, Nothing]{toAgent, "admit", 64}
)

// Answer is a prediction, or the reason why its question has none.
type Answer struct {
	Prediction cluster.Prediction `json:"prediction,omitzero"`
	Refusal    string             `json:"refusal,omitempty"`
}
