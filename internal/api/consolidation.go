package api

import "github.com/snugvm/snug/internal/control"

// Routes for moving VMs and powering hosts.
var (
	GetConsolidation = get[None, control.ConsolidationStatus]("/consolidation", Operator, "Show the current plan, the moves under way and the energy saved")
	GetSavings       = get[None, control.Savings]("/consolidation/savings", Viewer, "Show the energy saved by switching hosts off")
	ApplyPlan        = post[PlanPath, Done]("/consolidation/plans/{id}/apply", Operator, "Carry out the current plan, unless it is stale")
	Pause            = post[PauseSwitch, Done]("/consolidation/pause", Operator, "Start no moves and switch no host off, or go on again")
	AllowPower       = post[HostSwitch, Done]("/hosts/{name}/allow-power", Operator, "Say whether a host may be switched off when it is not needed")
	TestWake         = post[HostPath, Done]("/hosts/{name}/wake-test", Operator, "Switch an empty host off and on again")
	WakeHost         = post[HostPath, Done]("/hosts/{name}/wake", Operator, "Switch on a host that snug has switched off")
)

// PlanPath names a plan.
type PlanPath struct {
	ID string `path:"id"`
}

// PauseSwitch is the input of [Pause].
type PauseSwitch struct {
	Body Switch
}
