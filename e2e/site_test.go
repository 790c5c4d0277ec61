package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
)

// site is an installation on this machine, set up as docs/cluster.md says.
type site struct {
	t        testing.TB
	dir, url string

	nats          []*daemon
	agent, placer *daemon
	operator      user
}

// newSite writes the site's files. They may be changed before [site.start].
func newSite(t testing.TB, servers int) *site { return newSiteAt(t, "127.0.0.1", servers) }

func newSiteAt(t testing.TB, host string, servers int) *site {
	ports := freePorts(t, 2*servers+1)
	var addresses []string
	for i := range servers {
		addresses = append(addresses, fmt.Sprintf("%s:%d/%d", host, ports[2*i+1], ports[2*i+2]))
	}
	placer := fmt.Sprint(host, ":", ports[0])
	s := &site{t: t, dir: filepath.Join(t.TempDir(), "site"), url: "https://" + placer, nats: make([]*daemon, servers)}
	user{t: t}.snug("init", s.dir, "--nats", strings.Join(addresses, ","), "--placer", placer)
	return s
}

// configure adds a line to the agent's or the placer's file. If indented, it joins that daemon's section.
func (s *site) configure(name, line string) *site {
	file := filepath.Join(name, "snug.yaml")
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, file), fmt.Appendf(s.read(file), "%s\n", line), 0o600))
	return s
}

func (s *site) read(file string) []byte {
	data, err := os.ReadFile(filepath.Join(s.dir, file))
	require.NoError(s.t, err)
	return data
}

func (s *site) tls() *tls.Config {
	roots := x509.NewCertPool()
	require.True(s.t, roots.AppendCertsFromPEM(s.read("ca.pem")))
	return &tls.Config{RootCAs: roots}
}

// client speaks HTTP as the user, where a command for each request would be too slow.
func (s *site) client(u user) *api.Client {
	transport := &http.Transport{TLSClientConfig: s.tls(), MaxIdleConnsPerHost: 256}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &api.Client{URL: s.url, Token: strings.TrimPrefix(u.env[2], "SNUG_TOKEN="), HTTP: &http.Client{Transport: transport, Timeout: patience}}
}

func (s *site) start() *site {
	for i := range s.nats {
		s.nats[i] = startDaemon(s.t, filepath.Join(s.dir, fmt.Sprint("nats-", i+1)), nil, "nats-server", "-c", "nats.conf")
	}
	s.agent = startDaemon(s.t, s.dir, nil, "snug-agent", "--config", "agent/snug.yaml", "--data", "data")
	s.placer = startDaemon(s.t, s.dir, nil, "snug-placer", "--config", "placer/snug.yaml", "--data", "data")
	s.agent.awaitOutput("started")
	s.placer.awaitOutput("started")
	s.operator = s.newUser("olga", api.Operator)
	return s
}

func (s *site) newUser(name string, role api.Role) user {
	token := user{t: s.t}.snug("token", "create", name, "--role", string(role), "--data", filepath.Join(s.dir, "data"))
	return user{s.t, []string{"SNUG_SERVER=" + s.url, "SNUG_CA_FILE=" + filepath.Join(s.dir, "ca.pem"), "SNUG_TOKEN=" + strings.TrimSpace(token)}}
}

// addHost joins a monitor, whose section of the configuration file has these entries, and waits for its report.
// A wrapper is a command that the monitor runs under.
func (s *site) addHost(name, settings string, wrapper ...string) *daemon {
	config := writeFile(s.t, "monitor: {name: %s, %s}", name, settings)
	args := slices.Concat(wrapper, []string{"snug-monitor", "--config", config, "--data", name})
	monitor := startDaemon(s.t, s.dir, s.operator.env, append(args, "--join", s.url)...)
	monitor.args, monitor.env = args, nil // it has no more need of the token
	await(s.t, name+" to report", func() bool {
		return slices.ContainsFunc(ask[api.Hosts](s.operator, "hosts").Hosts, func(host control.HostStatus) bool { return host.Name == name })
	})
	return monitor
}

func (u user) awaitState(name string, state cluster.TaskState) (task cluster.Task) {
	u.t.Helper()
	await(u.t, fmt.Sprintf("%s to be %s", name, state), func() bool {
		task = ask[cluster.Task](u, "tasks", name)
		return task.State == state || task.State.Final()
	})
	if task.State != state {
		u.t.Fatalf("%s is %s, not %s: %s", name, task.State, state, task.Reason)
	}
	return task
}

// hasCheckpoint reports whether a checkpoint of the task has reached the placer.
func (s *site) hasCheckpoint(id string) bool {
	found, _ := filepath.Glob(filepath.Join(s.dir, "data", "placer", "parcels", "checkpoint-*-"+id+".tar"))
	return len(found) > 0
}
