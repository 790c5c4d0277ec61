package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/agent"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/placer"
)

// natsSection says how a daemon reaches NATS.
type natsSection struct {
	URLs []string `json:"urls"`
	// KeyFile holds the daemon's NKey seed, and CAFile the certificate that the servers' own are signed with.
	KeyFile string `json:"key_file"`
	CAFile  string `json:"ca_file"`
}

// Agent returns the command of the agent daemon.
func Agent() *cobra.Command {
	return daemon("agent", "Store samples and runs, train models and size tasks",
		func(ctx context.Context, c *config, conn *bus.Conn) (io.Closer, error) {
			return agent.Start(ctx, c.agent(), conn)
		})
}

// Placer returns the command of the placer daemon.
func Placer() *cobra.Command {
	return daemon("placer", "Serve the API, queue tasks and place them on hosts",
		func(_ context.Context, c *config, conn *bus.Conn) (io.Closer, error) {
			p, err := placer.Start(c.placer(), conn)
			if err != nil {
				return nil, err
			}
			if err := p.Publish(); err != nil {
				return nil, errors.Join(err, p.Close())
			}
			c.log.Info("serving the API", "url", p.Local().URL)
			return p, nil
		})
}

// Monitor returns the command of the monitor daemon.
func Monitor() *cobra.Command {
	return daemon("monitor", "Measure this host, and run tasks on it with the drivers that are turned on",
		func(ctx context.Context, c *config, conn *bus.Conn) (io.Closer, error) {
			return startMonitor(ctx, c, conn)
		})
}

func daemon(role, short string, start func(context.Context, *config, *bus.Conn) (io.Closer, error)) *cobra.Command {
	command := &cobra.Command{Use: "snug-" + role, Short: short, Args: cobra.NoArgs}
	addConfigFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		c, err := loadConfig(command, slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil)))
		if err != nil {
			return err
		}
		name := role
		if role == "monitor" {
			name = c.Monitor.Name
		}
		conn, err := c.NATS.connect(name, c.log)
		if err != nil {
			return err
		}
		defer conn.Close()
		running, err := start(command.Context(), c, conn)
		if err != nil {
			return err
		}
		c.log.Info("started", "daemon", role, "name", name)
		<-command.Context().Done()
		return running.Close()
	}
	return command
}

func (s *natsSection) connect(name string, log *slog.Logger) (*bus.Conn, error) {
	if len(s.URLs) == 0 || s.KeyFile == "" {
		return nil, errors.New("give --config with a file that has nats.urls and nats.key_file, or use snug up to run everything in one process")
	}
	key, err := nats.NkeyOptionFromSeed(s.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", s.KeyFile, err)
	}
	options := []nats.Option{key}
	if s.CAFile != "" {
		options = append(options, nats.RootCAs(s.CAFile))
	}
	return bus.Connect(strings.Join(s.URLs, ","), name, log, options...)
}
