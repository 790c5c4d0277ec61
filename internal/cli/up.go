package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/placer"
)

func upCommand() *cobra.Command {
	var demo, link bool
	var hosts int
	command := &cobra.Command{
		Use:   "up",
		Short: "Run the whole system on this machine, with its web page, until interrupted",
		Long: `Run the placer, the agent, a monitor and NATS in one process, and print a link
that signs you in to the web page. Other snug commands find it through the data
directory.

When it is interrupted, running processes are stopped, and repeatable ones run
again next time. Guests keep running.`,
		Example: "  snug up\n  snug up --demo\n  snug up --link",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case link:
				return online(needServer, printLink)(command, args)
			case demo || command.Flags().Changed("demo-hosts"):
				return upDemo(command, hosts)
			}
			return up(command)
		},
	}
	flags := command.Flags()
	flags.String("listen", placer.DefaultListen, "serve the API and the web page on this `address`")
	flags.BoolVar(&demo, "demo", false, "show a busy simulated cluster, and keep nothing of it")
	flags.IntVar(&hosts, "demo-hosts", 12, "how many hosts the simulated cluster has")
	flags.BoolVar(&link, "link", false, "start nothing, and print a new sign-in link to the snug that is running")
	command.MarkFlagsMutuallyExclusive("demo", "link")
	return command
}

func up(command *cobra.Command) error {
	c, err := loadConfig(command, slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil)))
	if err != nil {
		return err
	}
	if listen := command.Flag("listen"); listen.Changed {
		c.Placer.Listen = listen.Value.String()
	}
	s, err := startSystem(command.Context(), c, placer.AllTasks)
	if err != nil {
		return err
	}
	if err = s.announce(command, c.dir, "snug is up at %s, with its data in %s.\nSubmit tasks there, or from another terminal with snug submit FILE."); err == nil {
		<-command.Context().Done()
	}
	return errors.Join(err, s.close())
}

// announce lets other commands find the system, and greets the user. The greeting is given its URL and directory.
func (s *system) announce(command *cobra.Command, dir, greeting string) error {
	if err := s.placer.Publish(); err != nil {
		return err
	}
	client := s.client()
	link, err := signInLink(command, client)
	if err != nil {
		return err
	}
	return show(command, map[string]string{"url": client.URL, "data": dir, "link": link}, func(w io.Writer) {
		fmt.Fprintf(w, greeting+" Ctrl-C stops it.\n\nThis link signs you in, once:\n  %s\n", client.URL, dir, link)
	})
}

func printLink(command *cobra.Command, _ []string, client *api.Client) error {
	link, err := signInLink(command, client)
	if err != nil {
		return err
	}
	return show(command, map[string]string{"link": link}, func(w io.Writer) { fmt.Fprintln(w, link) })
}

func signInLink(command *cobra.Command, client *api.Client) (string, error) {
	link, err := api.CreateLink.Call(command.Context(), client, api.LinkInput{})
	return strings.TrimSuffix(client.URL, "/") + link.Path, err
}
