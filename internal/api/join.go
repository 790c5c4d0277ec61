package api

// Join gives a new host what it needs to reach NATS.
var Join = post[JoinInput, Membership]("/monitors", Operator, "Make the NATS credentials of a monitor")

// JoinInput is the input of [Join].
type JoinInput struct{ Body JoinRequest }

// JoinRequest names a monitor, and so the host that it may speak for.
type JoinRequest struct {
	Name string `json:"name"`
}

// Membership is a monitor's way into NATS.
type Membership struct {
	Name        string   `json:"name"`
	URLs        []string `json:"urls"`
	CA          string   `json:"ca" doc:"The certificate that signed the servers' own, in PEM."`
	Credentials string   `json:"credentials" doc:"A NATS credentials file. It is secret, and is not kept."`
}
