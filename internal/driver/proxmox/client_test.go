package proxmox

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pve "github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
)

func TestTrustAndTokens(t *testing.T) {
	server := pve.Start(t, pve.New(1))
	trusted := []string{server.Fingerprint}
	for name, test := range map[string]struct {
		config       Config
		token, wants string
	}{
		"pinned":          {Config{Fingerprints: trusted}, pve.Token, ""},
		"CA and file":     {Config{CAFile: server.CAFile, TokenFile: server.TokenFile}, "", ""},
		"untrusted":       {Config{}, pve.Token, "pve-root-ca.pem"},
		"another pin":     {Config{Fingerprints: []string{strings.Repeat("AB:", 31) + "AB"}}, pve.Token, "not pinned"},
		"no token":        {Config{Fingerprints: trusted}, "", TokenVariable},
		"secret alone":    {Config{Fingerprints: trusted}, pve.Secret, "USER@REALM"},
		"wrong token":     {Config{Fingerprints: trusted}, "x" + pve.Token, "the token is wrong"},
		"token as a path": {Config{TokenFile: pve.Token}, "", "in place of a file"},
		"token as a host": {Config{Endpoints: []string{pve.Token}}, pve.Token, "must look like"},
		"plain HTTP":      {Config{Endpoints: []string{strings.Replace(server.URL, "https", "http", 1)}}, pve.Token, "must look like"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(TokenVariable, test.token)
			test.config.Endpoints = append(test.config.Endpoints, server.URL)
			d, err := New(test.config)
			if err == nil {
				defer d.Close()
				_, err = d.Look(t.Context())
			}
			if test.wants == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, test.wants)
			require.NotContains(t, err.Error(), pve.Secret)
		})
	}
}

func TestAnEndpointThatHangsUpIsPassedOver(t *testing.T) {
	broken := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	r := newRig(t, func(_ *pve.Cluster, config *Config) { config.Endpoints = []string{broken.URL} })
	require.NoError(t, r.move("100-vm", "pve2"))
}

func TestRequestsAreBoundedAndSettingsAreReadOnce(t *testing.T) {
	r := newRig(t, func(c *pve.Cluster, config *Config) { *c, config.Concurrency = *pve.Sample(3, 60), 2 })
	r.look()
	r.look()
	require.Len(t, r.Exchanges("{vmid}/config"), 60)
	require.LessOrEqual(t, r.MostAtOnce(), 2)
}

func TestAnErrorEndsOneLookAndShowsNoSecret(t *testing.T) {
	for _, old := range []bool{false, true} {
		r := newRig(t, fault("/cluster/resources", pve.Fault{Refusal: "bad day for " + pve.Token}), func(c *pve.Cluster, _ *Config) { c.Old = old })
		_, err := r.Look(t.Context())
		require.ErrorContains(t, err, "500 bad day")
		require.NotContains(t, err.Error(), pve.Secret)
		require.Len(t, r.look(), 3)
	}
}

func TestReadOnlySendsNoChange(t *testing.T) {
	r := newRig(t, func(_ *pve.Cluster, config *Config) { config.ReadOnly = true })
	require.ErrorContains(t, r.move("100-vm", "pve2"), "read-only")
	require.Empty(t, r.Exchanges("POST"))
}

func FuzzGuest(f *testing.F) {
	f.Add(`{"vmid":"100","maxcpu":2,"template":"","tags":"plb_pin_a"}`, `{"scsi0":"a:b,size=1G","cpu":"host","description":"snug/1 %7B%7D","lxc":[["a"]]}`)
	f.Fuzz(func(t *testing.T, row, settings string) {
		g := &guest{}
		if decode(strings.NewReader(row), &g.resource) != nil || decode(strings.NewReader(settings), &g.settings) != nil {
			return
		}
		g.mark = markOf(g)
		vm := new(Driver).describe(&survey{site: &site{}, nodes: map[string]*node{g.Node: {machine: &machine{}}}}, g)
		require.Equal(t, vm.Pinned, vm.PinnedBecause != "")
		require.NotContains(t, vm.Name, "\n")
	})
}
