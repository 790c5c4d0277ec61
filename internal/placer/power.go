package placer

import "github.com/snugvm/snug/internal/cluster"

func (p *Placer) switchPower(order cluster.Power) cluster.Powered {
	return cluster.Powered{Host: order.Host, Action: order.Action, Result: cluster.ResultFailed, Detail: "no power switch is configured for it"}
}
