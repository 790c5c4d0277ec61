package plan

// Misplaced reports whether a VM is on a host that drains, or where it breaks a rule.
func (p *Packing) Misplaced(vm int) bool { return p.misplacement(vm).kind != noObstacle }
