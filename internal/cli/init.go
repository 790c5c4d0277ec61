package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/bus/realm"
)

func initCommand() *cobra.Command {
	var natsAddresses []string
	var placerAddress string
	command := &cobra.Command{
		Use:   "init DIR",
		Short: "Make the credentials and configuration of an installation on several machines",
		Long: `Make a new directory with a folder for each NATS server, the agent and the
placer: TLS certificates, credentials and configuration. Copy each folder to
its machine, and keep them secret.`,
		Example: "  snug init site --nats n1.example.org,n2.example.org,n3.example.org --placer snug.example.org",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			site, err := newSite(natsAddresses, placerAddress)
			if err == nil {
				err = site.write(args[0])
			}
			if err != nil {
				return err
			}
			answer := map[string]any{"url": site.url, "files": slices.Sorted(maps.Keys(site.files))}
			return show(command, answer, func(w io.Writer) { site.printNextSteps(w, args[0]) })
		},
	}
	command.Flags().StringSliceVar(&natsAddresses, "nats", []string{"127.0.0.1"}, "1, 3 or 5 NATS servers, each `HOST[:PORT][/ROUTE-PORT]`")
	command.Flags().StringVar(&placerAddress, "placer", "127.0.0.1", "the `HOST[:PORT]` that users reach the placer at")
	return command
}

// site is the files of a new installation.
type site struct {
	realm   *realm.Realm
	servers []realm.Server
	url     string
	files   map[string][]byte
	err     error
}

func newSite(natsAddresses []string, placerAddress string) (s *site, err error) {
	if len(natsAddresses)%2 == 0 || len(natsAddresses) > 5 {
		return nil, errors.New("NATS needs a majority to work, so give 1, 3 or 5 servers")
	}
	s = &site{files: map[string][]byte{}}
	for _, address := range natsAddresses {
		server, err := realm.ParseServer(address)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(s.servers, func(other realm.Server) bool {
			return other.Host == server.Host && (other.Port == server.Port || other.RoutePort == server.RoutePort)
		}) {
			return nil, fmt.Errorf("two NATS servers on %s need different ports and route ports, as in %[1]s:4223/6223", server.Host)
		}
		s.servers = append(s.servers, server)
	}
	host, port, err := realm.SplitAddress(placerAddress, 7684)
	if err != nil {
		return nil, err
	}
	if s.realm, err = realm.New(); err != nil {
		return nil, err
	}
	s.url = "https://" + net.JoinHostPort(host, strconv.Itoa(port))
	s.files["ca.pem"] = s.realm.Authority.PEM
	for i, server := range s.servers {
		folder := fmt.Sprint("nats-", i+1)
		s.files[folder+"/nats.conf"] = s.realm.ServerConfig(s.servers, i)
		s.addCertificate(folder, server.Host, true)
	}
	s.addDaemon(bus.AgentName, fmt.Sprintf("agent:\n  replicas: %d\n", min(len(s.servers), 3)))
	s.addDaemon(bus.PlacerName, fmt.Sprintf("placer:\n  listen: %q\n  cert_file: cert.pem\n  key_file: key.pem\n  issuer_file: issuer.seed\n", realm.ListenAddress(host, port)))
	s.addCertificate(bus.PlacerName, host, false)
	s.files[bus.PlacerName+"/issuer.seed"], err = s.realm.Seed()
	return s, errors.Join(s.err, err)
}

func (s *site) addCertificate(folder, host string, peer bool) {
	certificate, key, err := s.realm.Authority.Certify(host, peer)
	s.files[folder+"/cert.pem"], s.files[folder+"/key.pem"], s.files[folder+"/ca.pem"] = certificate, key, s.realm.Authority.PEM
	s.err = errors.Join(s.err, err)
}

func (s *site) addDaemon(name, section string) {
	var urls []string
	for _, server := range s.servers {
		urls = append(urls, strconv.Quote(server.URL()))
	}
	s.files[name+"/snug.yaml"] = fmt.Appendf(nil, "nats:\n  urls: [%s]\n  credentials_file: nats.creds\n  ca_file: ca.pem\n%s", strings.Join(urls, ", "), section)
	credentials, err := s.realm.Issue(name)
	s.files[name+"/nats.creds"], s.files[name+"/ca.pem"] = credentials, s.realm.Authority.PEM
	s.err = errors.Join(s.err, err)
}

// write refuses a directory that exists, which might hold the only copy of a running installation's keys.
func (s *site) write(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for name, content := range s.files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) printNextSteps(w io.Writer, dir string) {
	fmt.Fprintf(w, "Wrote %s. Copy each folder to its machine, and there run:\n\n", dir)
	table := newTable(w, "folder", "command")
	for i := range s.servers {
		table.AppendRow([]any{fmt.Sprint("nats-", i+1), "nats-server -c nats.conf"})
	}
	table.AppendRow([]any{bus.AgentName, "snug-agent --config snug.yaml"})
	table.AppendRow([]any{bus.PlacerName, "snug-placer --config snug.yaml"})
	table.Render()
	fmt.Fprintf(w, `
Then make a token on the placer's machine with snug token create NAME --role operator,
and add each host with that token in SNUG_TOKEN:

  snug-monitor --join %s --ca-file ca.pem --driver process
`, s.url)
}
