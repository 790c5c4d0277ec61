package placer

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/snugvm/snug/internal/api"
)

// Local is how an operator on the placer's machine reaches it. The token ends with the placer's process.
type Local struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	// Certificate is the placer's own, in DER, if it uses TLS.
	Certificate []byte `json:"certificate,omitempty"`
}

const (
	localFile = "local.json"
	// localLock is held while localFile is true; a placer that crashed leaves the file but not the lock.
	localLock = "local.lock"
)

func newLocal(listening *net.TCPAddr, certificate *x509.Certificate, token string) Local {
	address := *listening
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if certificate == nil {
		return Local{URL: "http://" + address.String(), Token: token}
	}
	return Local{URL: "https://" + address.String(), Token: token, Certificate: certificate.Raw}
}

// Client returns a client with the operator's rights.
func (l Local) Client() *api.Client {
	// The certificate need not name the address dialled, so it is compared rather than verified.
	pinned := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if !slices.Equal(state.PeerCertificates[0].Raw, l.Certificate) {
			return errors.New("the server's certificate is not the placer's")
		}
		return nil
	}}
	return &api.Client{URL: l.URL, Token: l.Token, HTTP: &http.Client{Transport: &http.Transport{TLSClientConfig: pinned, MaxIdleConnsPerHost: 64}}}
}

// LocalClient returns a client of the placer that has published itself in dir, or nil if none is running.
func LocalClient(dir string) (*api.Client, error) {
	local, found, err := findLocal(dir)
	if err != nil || !found {
		return nil, err
	}
	client := local.Client()
	client.HTTP.Transport = localTransport{dir, client.HTTP.Transport}
	return client, nil
}

// localTransport looks the token up for each request, since a placer that restarts has a new one.
type localTransport struct {
	dir  string
	next http.RoundTripper
}

func (t localTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	local, found, err := findLocal(t.dir)
	if err != nil || !found {
		return nil, cmp.Or(err, errors.New("it has stopped"))
	}
	// Where it listened before, anyone may be listening now.
	if !strings.HasPrefix(request.URL.String(), local.URL+"/") {
		return nil, fmt.Errorf("it has moved to %s", local.URL)
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+local.Token)
	return t.next.RoundTrip(request)
}

// Publish lets the snug command find this placer through its private directory, until it is closed.
func (p *Placer) Publish() error {
	data, err := json.Marshal(p.local)
	if err != nil {
		return err
	}
	path, lock := filepath.Join(p.config.Dir, localFile), flock.New(filepath.Join(p.config.Dir, localLock))
	if err := errors.Join(renameio.WriteFile(path, data, 0o600), lock.Lock()); err != nil {
		return err
	}
	p.running.Go(func() {
		<-p.alive.Done()
		_ = errors.Join(lock.Close(), os.Remove(path))
	})
	return nil
}

func findLocal(dir string) (local Local, found bool, err error) {
	lock := flock.New(filepath.Join(dir, localLock), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if free || errors.Is(err, fs.ErrNotExist) {
		return local, false, nil
	}
	if err != nil {
		return local, false, err
	}
	data, err := os.ReadFile(filepath.Join(dir, localFile))
	if err != nil {
		return local, false, err
	}
	return local, true, json.Unmarshal(data, &local)
}
