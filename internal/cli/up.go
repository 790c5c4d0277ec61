package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/placer"
)

func upCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "up",
		Short: "Run the whole system on this machine, until interrupted",
		Long: `Run the placer, the agent, a monitor and NATS in one process. Other snug
commands find it through the data directory.

When it is interrupted, running processes are stopped, and repeatable ones run
again next time. Guests keep running.`,
		Args: cobra.NoArgs,
		RunE: up,
	}
	command.Flags().String("listen", placer.DefaultListen, "serve the API on this `address`")
	return command
}

func up(command *cobra.Command, _ []string) error {
	c, err := loadConfig(command, slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil)))
	if err != nil {
		return err
	}
	if listen := command.Flag("listen"); listen.Changed {
		c.Placer.Listen = listen.Value.String()
	}
	s, err := startSystem(command.Context(), c, false)
	if err != nil {
		return err
	}
	if err = s.placer.Publish(); err == nil {
		url := s.placer.Local().URL
		err = show(command, map[string]string{"url": url, "data": c.dir}, func(w io.Writer) {
			fmt.Fprintf(w, "snug is up at %s, with its data in %s.\nSubmit tasks from another terminal with snug submit FILE. Ctrl-C stops it.\n", url, c.dir)
		})
	}
	if err == nil {
		<-command.Context().Done()
	}
	return errors.Join(err, s.close())
}
