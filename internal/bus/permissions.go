package bus

// The names that the agent and the placer speak under, which no monitor may take.
const (
	AgentName  = "agent"
	PlacerName = "placer"
)

// PlacerPresent is answered by an active placer, so that a second can refuse to start.
var PlacerPresent = Topic[Nothing, Nothing]{toPlacer, "present", 1}

// Permissions returns the subjects that the daemon of this name may publish and
// subscribe to, besides answering what it is asked. Every name but two is a monitor's.
func Permissions(name string) (publish, subscribe []string) {
	inbox, own := inboxPrefix(name)+".>", token(name)
	all := func(to route, name string) string { return "snug." + string(to) + "." + name + ".>" }
	switch name {
	case AgentName:
		return []string{AgentPresent.subject(own), "$JS.API.>", "$JS.ACK.>"}, []string{inbox, all(toAgent, "*")}
	case PlacerName:
		return []string{PlacerPresent.subject(own), all(toAgent, own), all(toMonitor, "*")}, []string{inbox, all(toPlacer, "*")}
	}
	return []string{all(toPlacer, own), AgentExits.subject(own), samplesPrefix + own}, []string{inbox, all(toMonitor, own)}
}
