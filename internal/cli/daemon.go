package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/agent"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/placer"
)

// Agent returns the command of the agent daemon.
func Agent() *cobra.Command {
	return daemonCommand("agent", "Store samples and runs, train models and size tasks", func(command *cobra.Command, c *config) error {
		return c.serve(command.Context(), bus.AgentName, c.Agent.Metrics, func(ctx context.Context, conn *bus.Conn) (io.Closer, error) {
			if err := c.awaitNATS(ctx, conn); err != nil {
				return nil, err
			}
			return agent.Start(ctx, c.agent(), conn)
		})
	})
}

// Placer returns the command of the placer daemon.
func Placer() *cobra.Command {
	return daemonCommand("placer", "Serve the API, queue tasks and place them on hosts", func(command *cobra.Command, c *config) error {
		if os.Getenv("GOGC") == "" {
			// Most of a large placer's heap lasts, and by default it would take twice that.
			debug.SetGCPercent(50)
		}
		return c.serve(command.Context(), bus.PlacerName, metricsSection{}, c.startPlacer)
	})
}

func (c *config) startPlacer(ctx context.Context, conn *bus.Conn) (_ io.Closer, err error) {
	config := c.placer()
	if config.Doorway, err = c.doorway(); err != nil {
		return nil, err
	}
	if err := c.awaitNATS(ctx, conn); err != nil {
		return nil, err
	}
	p, err := placer.Start(config, conn)
	if err != nil {
		return nil, err
	}
	if err := p.Publish(); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	c.log.Info("serving the API", "address", config.Listen)
	return p, nil
}

// Monitor returns the command of the monitor daemon.
func Monitor() *cobra.Command {
	var name, hostType, server string
	var drivers []string
	command := daemonCommand("monitor", "Measure this host, and run tasks on it with the drivers that are turned on", func(command *cobra.Command, c *config) error {
		c.Monitor.Name, c.Monitor.Type = cmp.Or(name, c.Monitor.Name), cmp.Or(hostType, c.Monitor.Type)
		err := c.Monitor.Drivers.turnOn(drivers)
		if err == nil && server != "" {
			err = c.join(command, server)
		}
		if err != nil {
			return err
		}
		return c.serve(command.Context(), c.Monitor.Name, c.Monitor.Metrics, func(ctx context.Context, conn *bus.Conn) (io.Closer, error) {
			return c.startMonitor(ctx, conn)
		})
	})
	flags := command.Flags()
	flags.StringVar(&server, "join", "", "first get credentials from the placer at this `URL`, with an operator's token")
	flags.StringVar(&name, "name", "", "join under this `name` instead of the host name")
	flags.StringVar(&hostType, "type", "", "the host's `type`; the default is named after its processor")
	flags.StringSliceVar(&drivers, "driver", nil, "turn these `drivers` on with their defaults: process, libvirt, router")
	addTokenFlags(command)
	return command
}

func daemonCommand(role, short string, run func(*cobra.Command, *config) error) *cobra.Command {
	command := &cobra.Command{Use: "snug-" + role, Short: short, Version: version(), Args: cobra.NoArgs}
	addConfigFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		c, err := loadConfig(command, slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil)))
		if err != nil {
			return err
		}
		c.role = role
		return run(command, c)
	}
	return command
}

// serve runs a daemon on NATS until ctx ends.
func (c *config) serve(ctx context.Context, name string, metrics metricsSection, start func(context.Context, *bus.Conn) (io.Closer, error)) error {
	membership, err := c.membership(name)
	if err != nil {
		return err
	}
	conn, err := c.connect(membership)
	if err != nil {
		return err
	}
	defer conn.Close()
	folder := filepath.Join(c.dir, c.role)
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, daemonMark), nil, 0o600)); err != nil {
		return err
	}
	if err := c.serveMetrics(ctx, metrics, conn); err != nil {
		return err
	}
	running, err := start(ctx, conn)
	if err != nil {
		return err
	}
	c.log.Info("started", "name", conn.Name())
	<-ctx.Done()
	return running.Close()
}
