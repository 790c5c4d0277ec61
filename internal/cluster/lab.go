package cluster

import (
	"fmt"
	"regexp"
)

// Limits on one lab.
const (
	MaxRouters           = 32
	MaxLinks             = 128
	MaxRouterConfigBytes = 16 << 10
)

// Lab is a network of routers, cut off from every other.
type Lab struct {
	Routers []Router `json:"routers"`
	Links   []Link   `json:"links,omitempty"`
}

// Router is one FRR router of a lab.
type Router struct {
	Name string `json:"name"`
	// Config is its frr.conf. Without one it gets addresses and runs OSPF on all its links.
	Config string `json:"config,omitempty"`
}

// Link is a cable between two routers. A router's interfaces are eth0, eth1, … in the order of its links.
type Link struct {
	From string `json:"from"`
	To   string `json:"to"`
}

var routerName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,31}$`)

// Validate refuses a lab that cannot be wired.
func (l *Lab) Validate() error {
	if len(l.Routers) == 0 || len(l.Routers) > MaxRouters || len(l.Links) > MaxLinks {
		return fmt.Errorf("a lab has 1 to %d routers and at most %d links", MaxRouters, MaxLinks)
	}
	names := make(map[string]bool, len(l.Routers))
	for _, router := range l.Routers {
		switch {
		case !routerName.MatchString(router.Name):
			return fmt.Errorf("router %q: a name is a letter and up to 31 more letters, digits or hyphens", router.Name)
		case names[router.Name]:
			return fmt.Errorf("there are two routers named %q", router.Name)
		case len(router.Config) > MaxRouterConfigBytes:
			return fmt.Errorf("router %q: its configuration is longer than %d KiB", router.Name, MaxRouterConfigBytes>>10)
		}
		names[router.Name] = true
	}
	for _, link := range l.Links {
		if !names[link.From] || !names[link.To] || link.From == link.To {
			return fmt.Errorf("the link from %q to %q must join two of the lab's routers", link.From, link.To)
		}
	}
	return nil
}
