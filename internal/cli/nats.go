package cli

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/bus/realm"
	"github.com/snugvm/snug/internal/placer"
)

// natsSection says how a daemon reaches NATS.
type natsSection struct {
	URLs            []string `json:"urls"`
	CredentialsFile filePath `json:"credentials_file"`
	CAFile          filePath `json:"ca_file"`
}

// membership returns the daemon's way into NATS: from the configuration, or else from when this host joined.
func (c *config) membership(name string) (api.Membership, error) {
	membership := api.Membership{Name: name, URLs: c.NATS.URLs}
	if len(c.NATS.URLs) > 0 {
		credentials, err := c.read(c.NATS.CredentialsFile, "nats.credentials_file")
		ca, caErr := c.read(c.NATS.CAFile, "nats.ca_file")
		membership.Credentials, membership.CA = string(credentials), string(ca)
		return membership, errors.Join(err, caErr)
	}
	if name == bus.AgentName || name == bus.PlacerName {
		return membership, errors.New("give --config with a file from snug init, or use snug up to run everything in one process")
	}
	data, err := os.ReadFile(c.membershipFile())
	if errors.Is(err, fs.ErrNotExist) {
		return membership, errors.New("this host has not joined a cluster: give --join with the placer's URL")
	}
	return membership, errors.Join(err, json.Unmarshal(data, &membership))
}

func (c *config) membershipFile() string { return filepath.Join(c.dir, "monitor", "membership.json") }

// join has the placer make this monitor's credentials, and keeps them.
func (c *config) join(command *cobra.Command, server string) error {
	client, err := remoteClient(command, server)
	if err != nil {
		return err
	}
	membership, err := api.Join.Call(command.Context(), client, api.JoinInput{Body: api.JoinRequest{Name: c.Monitor.Name}})
	if err != nil {
		return err
	}
	data, err := json.Marshal(membership)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(c.membershipFile()), 0o700)); err != nil {
		return err
	}
	return renameio.WriteFile(c.membershipFile(), data, 0o600)
}

func (c *config) connect(membership api.Membership) (*bus.Conn, error) {
	credentials, roots := []byte(membership.Credentials), x509.NewCertPool()
	signed, err := jwt.ParseDecoratedJWT(credentials)
	key, keyErr := jwt.ParseDecoratedUserNKey(credentials)
	if err != nil || keyErr != nil || !roots.AppendCertsFromPEM([]byte(membership.CA)) {
		return nil, errors.New("the NATS credentials or their CA certificate are damaged")
	}
	return bus.Connect(strings.Join(membership.URLs, ","), membership.Name, c.log,
		nats.UserJWT(func() (string, error) { return signed, nil }, key.Sign),
		nats.ClientTLSConfig(nil, func() (*x509.CertPool, error) { return roots, nil }))
}

// awaitNATS holds back a daemon that must be the only one, since without NATS it cannot know that it is.
func (c *config) awaitNATS(ctx context.Context, conn *bus.Conn) error {
	if !conn.Connected() {
		c.log.Warn("waiting for NATS", "urls", c.NATS.URLs)
	}
	return conn.AwaitConnection(ctx)
}

// doorway returns what lets the placer add hosts, or nil if it has no issuer.
func (c *config) doorway() (*placer.Doorway, error) {
	if c.Placer.IssuerFile == "" {
		return nil, nil
	}
	seed, err := c.read(c.Placer.IssuerFile, "placer.issuer_file")
	ca, caErr := c.read(c.NATS.CAFile, "nats.ca_file")
	if err = errors.Join(err, caErr); err != nil {
		return nil, err
	}
	issuer, err := realm.ParseIssuer(seed)
	return &placer.Doorway{Issuer: issuer, URLs: c.NATS.URLs, CA: ca}, err
}
