package control

func (c *Control) schedule(line []*task) []*task { return line }

func (t *task) prefers(h *host) bool { return t.preferred == nil || t.preferred == h }
