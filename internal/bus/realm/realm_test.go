package realm_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/bus/realm"
	"github.com/snugvm/snug/internal/cluster"
)

// startServer runs NATS from a new realm's configuration, and returns how each daemon connects.
func startServer(t *testing.T) (url string, as func(name string) []nats.Option) {
	t.Helper()
	t.Chdir(t.TempDir())
	r, err := realm.New()
	require.NoError(t, err)
	certificate, key, err := r.Authority.Certify("127.0.0.1", true)
	require.NoError(t, err)
	config := r.ServerConfig([]realm.Server{{Host: "127.0.0.1", Port: 4222}}, 0)
	for name, content := range map[string][]byte{"cert.pem": certificate, "key.pem": key, "ca.pem": r.Authority.PEM, "nats.conf": config} {
		require.NoError(t, os.WriteFile(name, content, 0o600))
	}
	options, err := server.ProcessConfigFile("nats.conf")
	require.NoError(t, err)
	require.True(t, options.SyncAlways)
	options.Port, options.ClientAdvertise, options.NoSigs = server.RANDOM_PORT, "", true
	running, err := server.NewServer(options)
	require.NoError(t, err)
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	require.True(t, running.ReadyForConnections(time.Minute))

	return running.ClientURL(), func(name string) []nats.Option {
		credentials, err := r.Issue(name)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "nats.creds")
		require.NoError(t, os.WriteFile(path, credentials, 0o600))
		return []nats.Option{nats.UserCredentials(path), nats.RootCAs("ca.pem")}
	}
}

func TestAMonitorSpeaksOnlyForItselfAndGivesNoOrders(t *testing.T) {
	url, as := startServer(t)
	_, err := nats.Connect(url, nats.RootCAs("ca.pem"))
	require.ErrorContains(t, err, "Authorization")

	violations := make(chan error, 1)
	monitor, err := nats.Connect(url, append(as("a"), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { violations <- err }))...)
	require.NoError(t, err)
	defer monitor.Close()
	for _, subject := range []string{"snug.monitor.b.start", "snug.monitor.a.start", "snug.placer.b.report", "snug.samples.b", "snug.agent.a.import", "$JS.API.INFO"} {
		require.NoError(t, monitor.Publish(subject, nil))
		require.ErrorContains(t, <-violations, subject)
	}
	for _, subject := range []string{"snug.monitor.b.start", "snug.inbox.placer.>", "snug.placer.*.report", "snug.>"} {
		_, err := monitor.SubscribeSync(subject)
		require.NoError(t, err)
		require.ErrorContains(t, <-violations, subject)
	}
}

func TestAReplyCannotBeSteeredIntoAnOrder(t *testing.T) {
	url, as := startServer(t)
	placer, err := bus.Connect(url, bus.PlacerName, slog.New(slog.DiscardHandler), as(bus.PlacerName)...)
	require.NoError(t, err)
	defer placer.Close()
	heard := make(chan string, 2)
	require.NoError(t, bus.Started.Serve(t.Context(), placer, func(_ context.Context, name string, event cluster.Started) (bus.Nothing, error) {
		heard <- name + " " + event.Host
		return bus.Nothing{}, nil
	}))

	monitor, err := nats.Connect(url, as("a.b *")...)
	require.NoError(t, err)
	defer monitor.Close()
	require.NoError(t, monitor.PublishRequest("snug.placer.a%2Eb%20%2A.started", "snug.monitor.victim.stop", []byte(`{"host": "steered"}`)))
	require.NoError(t, monitor.Publish("snug.placer.a%2Eb%20%2A.started", []byte(`{"host": "plain"}`)))
	require.Equal(t, "a.b * plain", <-heard)
}

func FuzzParseServer(f *testing.F) {
	for _, seed := range []string{"n1", "n1:4223/6223", "[::1]:4222", "::1", `a"b`, "n1:0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := realm.ParseServer(text); err == nil {
			require.Regexp(t, `^tls://[][A-Za-z0-9.:-]+:[1-9][0-9]*$`, parsed.URL())
		}
	})
}
