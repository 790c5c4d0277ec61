package realm

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// Server is the address of one NATS server.
type Server struct {
	Host            string
	Port, RoutePort int
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?$`)

// SplitAddress reads HOST or HOST:PORT.
func SplitAddress(address string, defaultPort int) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		host, digits = address, strconv.Itoa(defaultPort)
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 || !hostName.MatchString(host) && net.ParseIP(host) == nil {
		return "", 0, fmt.Errorf("%q is not a host name or address, with an optional port", address)
	}
	return host, int(number), nil
}

// ParseServer reads HOST[:PORT][/ROUTE-PORT]. The ports default to NATS's own, 4222 and 6222.
func ParseServer(text string) (server Server, err error) {
	address, routePort, given := strings.Cut(text, "/")
	if server.Host, server.Port, err = SplitAddress(address, 4222); err != nil {
		return server, err
	}
	if !given {
		routePort = "6222"
	}
	_, server.RoutePort, err = SplitAddress(net.JoinHostPort(server.Host, routePort), 0)
	return server, err
}

// URL is what clients connect to.
func (s Server) URL() string { return "tls://" + join(s.Host, s.Port) }

func join(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// ListenAddress is where a server that is known by this host listens. A name may stand for
// another address there than elsewhere (Debian maps a host's own to 127.0.1.1), so it means all of them.
func ListenAddress(host string, port int) string {
	if net.ParseIP(host) == nil && host != "localhost" {
		host = "0.0.0.0"
	}
	return join(host, port)
}

// ServerConfig returns nats.conf for one of the servers. Its paths are relative to the server's working directory.
func (r *Realm) ServerConfig(servers []Server, index int) []byte {
	server := servers[index]
	const files = `cert_file: "cert.pem", key_file: "key.pem"`
	config := fmt.Appendf(nil, `# Run nats-server -c nats.conf in this directory.
server_name: "snug-%d"
listen: %q
client_advertise: %q
tls { %s }

# An acknowledged message must outlive a power cut.
jetstream { store_dir: ".", sync_interval: always }

operator: %q
system_account: %q
resolver: MEMORY
resolver_preload {
  %s: %q
  %s: %q
}
`, index+1, ListenAddress(server.Host, server.Port), join(server.Host, server.Port), files,
		r.operator.signed, r.system.public, r.system.public, r.system.signed, r.workload.public, r.workload.signed)
	if len(servers) == 1 {
		return config
	}
	var routes []string
	for _, peer := range servers {
		routes = append(routes, strconv.Quote("nats-route://route:"+r.routeSecret+"@"+join(peer.Host, peer.RoutePort)))
	}
	return fmt.Appendf(config, `
cluster {
  name: "snug"
  listen: %q
  advertise: %q
  tls { %s, ca_file: "ca.pem" }
  authorization { user: "route", password: %q }
  routes: [
    %s
  ]
}
`, ListenAddress(server.Host, server.RoutePort), join(server.Host, server.RoutePort), files, r.routeSecret, strings.Join(routes, "\n    "))
}
