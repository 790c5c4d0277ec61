package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/placer"
)

func addServerFlags(command *cobra.Command) {
	command.PersistentFlags().String("server", "", "use the placer at this `URL` (or set SNUG_SERVER)")
	addTokenFlags(command)
}

func addTokenFlags(command *cobra.Command) {
	command.PersistentFlags().String("token-file", "", "read the token for the placer from this `file` (or set SNUG_TOKEN to the token)")
	command.PersistentFlags().String("ca-file", "", "trust the placer if this certificate `file` signed its own (or set SNUG_CA_FILE)")
}

var errNoServer = errors.New("no placer is running here: start one with snug up, name one with --server, or use snug run")

// withoutServer says what a command does when no placer is running.
type withoutServer int

const (
	// askStore starts a system for as long as the command takes, and runs no task.
	askStore withoutServer = iota
	// askExistingStore is askStore, but makes no data directory.
	askExistingStore
	// runTasks starts a system that runs tasks for as long as the command takes.
	runTasks
	// needServer fails.
	needServer
)

// connect calls use with a client of the placer: the one that --server names, or
// the one running on the data directory, or else one started in this process.
func connect(command *cobra.Command, otherwise withoutServer, use func(context.Context, *api.Client) error) error {
	ctx := command.Context()
	client, err := findServer(command)
	switch {
	case err != nil:
		return err
	case client != nil:
		return use(ctx, client)
	case otherwise == needServer:
		return errNoServer
	}
	c, err := loadConfig(command, slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError})))
	if err != nil {
		return err
	}
	c.Placer.Listen, c.Placer.CertFile, c.Placer.KeyFile = "127.0.0.1:0", "", ""
	if _, err := os.Stat(c.dir); err != nil && otherwise == askExistingStore {
		return fmt.Errorf("snug has no data there yet: %w", err)
	}
	mode := placer.NoTasks
	if otherwise == runTasks {
		mode = placer.OwnTasks
	}
	s, err := startSystem(ctx, c, mode)
	if err != nil {
		return err
	}
	err = use(ctx, s.client())
	return errors.Join(err, s.close())
}

// online makes a command's RunE from a function that needs a client.
func online(otherwise withoutServer, run func(command *cobra.Command, args []string, client *api.Client) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		return connect(command, otherwise, func(_ context.Context, client *api.Client) error { return run(command, args, client) })
	}
}

// findServer returns a client of a placer that is already running, or nil.
func findServer(command *cobra.Command) (*api.Client, error) {
	server := command.Flag("server").Value.String()
	if !command.Flag("data").Changed {
		server = cmp.Or(server, os.Getenv("SNUG_SERVER"))
	}
	if server != "" {
		return remoteClient(command, server)
	}
	dir, err := dataDir(command)
	if err != nil {
		return nil, err
	}
	return placer.LocalClient(placerDir(dir))
}

func remoteClient(command *cobra.Command, server string) (*api.Client, error) {
	address, err := url.Parse(server)
	if err != nil || address.Host == "" || address.User != nil {
		return nil, errors.New("the server must be a URL such as https://snug.example.org:7684")
	}
	if address.Scheme != "https" && !placer.IsLoopback(address.Hostname()) {
		return nil, fmt.Errorf("%s would be sent the token in the clear: use https", server)
	}
	token := os.Getenv("SNUG_TOKEN")
	if path := command.Flag("token-file").Value.String(); path != "" {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		token = string(data)
	}
	if token = strings.TrimSpace(token); token == "" {
		return nil, errors.New("the server needs a token: set SNUG_TOKEN or give --token-file")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if path := cmp.Or(command.Flag("ca-file").Value.String(), os.Getenv("SNUG_CA_FILE")); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	return &api.Client{URL: server, Token: token, HTTP: &http.Client{Transport: transport}}, nil
}
