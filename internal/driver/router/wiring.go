package router

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// port is one end of a link.
type port struct {
	router, name string
	// address is the one that it gets unless its router has a configuration.
	address string
}

// cables returns the two ports of each link. Link N, from 1, is 10.0.N.0/24.
func cables(lab *cluster.Lab) [][2]port {
	used := map[string]int{}
	all := make([][2]port, len(lab.Links))
	for i, link := range lab.Links {
		for end, router := range []string{link.From, link.To} {
			all[i][end] = port{router, fmt.Sprint("eth", used[router]), fmt.Sprintf("10.0.%d.%d/24", i+1, end+1)}
			used[router]++
		}
	}
	return all
}

// defaultConfig gives router N, from 1, the address 10.255.0.N, and runs OSPF with timers that suit a lab.
func defaultConfig(lab *cluster.Lab, index int) string {
	var config strings.Builder
	for _, cable := range cables(lab) {
		for _, end := range cable {
			if end.router == lab.Routers[index].Name {
				fmt.Fprintf(&config, `interface %s
 ip address %s
 ip ospf network point-to-point
 ip ospf hello-interval 1
 ip ospf dead-interval 10
exit
`, end.name, end.address)
			}
		}
	}
	fmt.Fprintf(&config, `interface lo
 ip address 10.255.0.%[1]d/32
exit
router ospf
 ospf router-id 10.255.0.%[1]d
 timers throttle lsa all 0
 timers lsa min-arrival 0
 network 10.0.0.0/8 area 0
exit
`, index+1)
	return config.String()
}

// build starts the routers, plugs in the cables and then loads the configurations.
func (l *lab) build(ctx context.Context, userID uint32) error {
	plan := l.Start.Request.Lab
	err := l.eachRouter(ctx, func(ctx context.Context, index int, router cluster.Router) error {
		config := router.Config
		if strings.TrimSpace(config) == "" {
			config = defaultConfig(plan, index)
		}
		return l.sandbox(router.Name).start(ctx, userID, config)
	})
	if err != nil {
		return err
	}
	// Both ends are made inside the sandboxes, so no cable ever touches the host's network.
	switchOn := map[string]string{}
	for _, cable := range cables(plan) {
		words := []string{"link", "add"}
		for end, port := range cable {
			pid, err := l.sandbox(port.router).pid()
			if err != nil {
				return err
			}
			words = append(words, []string{"name", "type veth peer name"}[end], port.name, "netns", strconv.Itoa(pid))
			switchOn[port.router] += "link set " + port.name + " up\n"
		}
		if err := batch(exec.CommandContext(ctx, "ip", "-batch", "-"), strings.Join(words, " ")); err != nil {
			return err
		}
	}
	return l.eachRouter(ctx, func(ctx context.Context, _ int, router cluster.Router) error {
		box := l.sandbox(router.Name)
		pid, err := box.pid()
		if err != nil {
			return err
		}
		if err := batch(exec.CommandContext(ctx, "nsenter", "--target", strconv.Itoa(pid), "--net", "ip", "-batch", "-"), switchOn[router.Name]); err != nil {
			return err
		}
		return box.configure(ctx)
	})
}

func batch(command *exec.Cmd, lines string) error {
	command.Stdin = strings.NewReader(lines + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("wiring the lab: %w: %s", err, output)
	}
	return nil
}

func (l *lab) eachRouter(ctx context.Context, work func(context.Context, int, cluster.Router) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.NumCPU())
	for index, router := range l.routers() {
		group.Go(func() error {
			if err := work(ctx, index, router); err != nil {
				return fmt.Errorf("router %s: %w", router.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// living returns the first process of each router that runs.
func (l *lab) living() []int {
	var pids []int
	for _, router := range l.routers() {
		if pid, err := l.sandbox(router.Name).pid(); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// kill ends every router. Its namespaces and cables go with it.
func (l *lab) kill(ctx context.Context) error {
	return await(ctx, func() error {
		living := l.living()
		for _, pid := range living {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		if len(living) > 0 {
			return fmt.Errorf("%w: %d routers have not ended", driver.ErrUnknown, len(living))
		}
		return nil
	})
}
