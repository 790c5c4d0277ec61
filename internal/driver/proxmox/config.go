// Package proxmox is the driver for a whole Proxmox VE cluster, through its HTTP API.
//
// It keeps nothing on disk: a guest that snug started carries its order in its description.
package proxmox

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// TokenVariable is the environment variable that holds the token if no file does.
const TokenVariable = "SNUG_PROXMOX_TOKEN"

// Config sets the driver up. Only Endpoints and a token are required.
type Config struct {
	// Endpoints are nodes of one cluster, as host names or https URLs. The next is tried when one does not answer.
	Endpoints []string `json:"endpoints"`
	// TokenFile holds USER@REALM!NAME=SECRET.
	TokenFile string `json:"token_file,omitempty"`
	// CAFile, or the SHA-256 Fingerprints of the endpoints' certificates, replaces the system's authorities.
	CAFile       string   `json:"ca_file,omitempty"`
	Fingerprints []string `json:"fingerprints,omitempty"`
	// Concurrency is the most requests under way at once; default 3, as pveproxy has so many workers.
	Concurrency int `json:"concurrency,omitempty"`
	// ReadOnly sends nothing but GET.
	ReadOnly bool `json:"read_only,omitempty"`

	// Power gives the nodes' watts, by the name of a node or "*" for the rest.
	Power map[string]cluster.PowerTable `json:"power,omitempty"`

	// Images is the catalogue, by the name that a task gives as its image.
	Images map[string]Image `json:"images,omitempty"`
	// Pool is the resource pool that new guests join.
	Pool string `json:"pool,omitempty"`
	// New guests get one of so many IDs from FirstID on; default 100,000 from 900,000.
	FirstID int `json:"first_id,omitempty"`
	IDs     int `json:"ids,omitempty"`

	// MoveLocalDisks lets a move copy a guest's local disks.
	MoveLocalDisks bool `json:"move_local_disks,omitempty"`
	// RestartContainers lets a container move, which stops and starts it.
	RestartContainers bool `json:"restart_containers,omitempty"`
	// ShutdownTimeout is how long a guest has to shut down before it is forced off; default 60 s.
	ShutdownTimeout cluster.Seconds `json:"shutdown_timeout_s,omitempty"`
	// TaskTimeout is how long a move or a clone may take; default 30 minutes.
	TaskTimeout cluster.Seconds `json:"task_timeout_s,omitempty"`
}

// Image is what a guest is cloned from.
type Image struct {
	// Templates are the IDs of one template on shared storage, or of one for each node.
	Templates []int `json:"templates"`
	// Storage receives a full copy. Without it the clone is linked to its template.
	Storage string `json:"storage,omitempty"`
	// MinMemoryBytes is the least that its system boots in; default 512 MiB for a VM and 32 MiB for a container.
	MinMemoryBytes format.Size `json:"min_memory,omitempty"`
}

func (i Image) leastMemory(kind cluster.Kind) float64 {
	return cmp.Or(float64(i.MinMemoryBytes), kind.LeastMemoryBytes())
}

// The IDs that Proxmox allows.
const (
	lowestID  = 100
	highestID = 999_999_999
)

func (c Config) withDefaults() Config {
	c.Concurrency = cmp.Or(c.Concurrency, 3)
	c.FirstID, c.IDs = cmp.Or(c.FirstID, 900_000), cmp.Or(c.IDs, 100_000)
	c.ShutdownTimeout = cmp.Or(c.ShutdownTimeout, 60)
	c.TaskTimeout = cmp.Or(c.TaskTimeout, 30*60)
	return c
}

func (c Config) validate() error {
	switch {
	case len(c.Endpoints) == 0:
		return errors.New("name at least one endpoint")
	case c.Concurrency < 1 || c.Concurrency > 64:
		return fmt.Errorf("concurrency must be between 1 and 64, but is %d", c.Concurrency)
	case c.FirstID < lowestID || c.IDs < 1 || c.IDs > highestID-c.FirstID+1:
		return fmt.Errorf("first_id and ids must stay between %d and %d", lowestID, highestID)
	case c.ShutdownTimeout < 0 || c.TaskTimeout < 0:
		return errors.New("a timeout cannot be negative")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Images)) {
		if len(c.Images[name].Templates) == 0 {
			return fmt.Errorf("image %q needs a template", name)
		}
	}
	return nil
}

// parseEndpoint returns the host and port. Its errors do not repeat the endpoint, which may be a misplaced token.
func parseEndpoint(endpoint string) (string, error) {
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	address, err := url.Parse(endpoint)
	if err != nil || address.Scheme != "https" || address.Hostname() == "" || address.User != nil {
		return "", errors.New("an endpoint must look like pve1.example.org or https://pve1.example.org:8006")
	}
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "8006")), nil
}

var tokenForm = regexp.MustCompile(`^(?:PVEAPIToken=)?([^\s:/=]+@[\w.-]+![\w.-]+=[\w-]+)$`)

func (c Config) token() (string, error) {
	token, source := os.Getenv(TokenVariable), TokenVariable
	switch {
	case tokenForm.MatchString(filepath.Base(c.TokenFile)):
		return "", fmt.Errorf("a token was given in place of a file's name: put it in a file, or in %s", TokenVariable)
	case c.TokenFile != "":
		content, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return "", err
		}
		token, source = string(content), c.TokenFile
	case token == "":
		return "", fmt.Errorf("an API token is needed: name a file that holds it, or set %s", TokenVariable)
	}
	match := tokenForm.FindStringSubmatch(strings.TrimSpace(strings.TrimPrefix(token, "\ufeff")))
	if match == nil {
		return "", fmt.Errorf("%s must hold a token of the form USER@REALM!NAME=SECRET", source)
	}
	return match[1], nil
}

func (c Config) tls() (*tls.Config, error) {
	switch {
	case c.CAFile != "" && len(c.Fingerprints) > 0:
		return nil, errors.New("give a CA file or fingerprints, not both")
	case c.CAFile != "":
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, err
		}
		authorities := x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", c.CAFile)
		}
		return &tls.Config{RootCAs: authorities}, nil
	case len(c.Fingerprints) > 0:
		return pinned(c.Fingerprints)
	}
	return &tls.Config{}, nil
}

func pinned(fingerprints []string) (*tls.Config, error) {
	pins := map[[sha256.Size]byte]bool{}
	for _, fingerprint := range fingerprints {
		sum, err := hex.DecodeString(strings.ReplaceAll(strings.TrimSpace(fingerprint), ":", ""))
		if err != nil || len(sum) != sha256.Size {
			return nil, errors.New("a fingerprint must be the 32 bytes of a SHA-256 sum, as pvenode cert info shows them")
		}
		pins[[sha256.Size]byte(sum)] = true
	}
	// The pin takes the place of the chain of authorities, which is all that is skipped.
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if sum := sha256.Sum256(state.PeerCertificates[0].Raw); !pins[sum] {
			return fmt.Errorf("its certificate has the fingerprint %s, which is not pinned", strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":"))
		}
		return nil
	}}, nil
}
