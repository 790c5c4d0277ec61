package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/advise"
	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/driver/proxmox/proxmoxtest"
	"github.com/snugvm/snug/internal/format/clusterfile"
)

func adviseArguments(server *proxmoxtest.Server, more ...string) []string {
	return append([]string{"advise", "--proxmox", server.URL, "--proxmox-token-file", server.TokenFile, "--proxmox-ca-file", server.CAFile}, more...)
}

func adviseOutput(t *testing.T, data string, arguments ...string) string {
	var out strings.Builder
	command := Snug()
	command.SetOut(&out)
	command.SetArgs(append(arguments, "--data", data))
	require.NoError(t, command.ExecuteContext(t.Context()))
	return out.String()
}

func TestAdviseOnlyReadsAndSavesAFileForPlanAndSimulate(t *testing.T) {
	for _, old := range []bool{false, true} {
		sample := proxmoxtest.Sample(7, 40)
		sample.Auditor, sample.Old = true, old
		server, dir := proxmoxtest.Start(t, sample), t.TempDir()
		data, saved := filepath.Join(dir, "data"), filepath.Join(dir, "cluster.yaml")

		var report advise.Report
		require.NoError(t, json.Unmarshal([]byte(adviseOutput(t, data, adviseArguments(server, "--json", "--save", saved)...)), &report))
		require.Len(t, report.VMs, 40)
		require.False(t, report.VMs[0].Thin)
		require.True(t, report.Survival.Survives)
		require.Len(t, report.Saving.Hosts, 2, "the quorum of seven needs five")
		require.Len(t, server.Exchanges("GET "), len(server.Exchanges("")))
		require.NoDirExists(t, data)

		file, err := clusterfile.Read(saved)
		require.NoError(t, err)
		require.Len(t, file.Scenario.Recent(), 40)
		if old {
			require.Contains(t, adviseOutput(t, data, adviseArguments(server)...), "2 hosts could sleep")
		} else {
			require.Contains(t, adviseOutput(t, data, "plan", saved, "--steps", "100"), "overloads no host")
			require.Contains(t, adviseOutput(t, data, "simulate", saved, "--json"), "energy_kwh")
		}
	}
}

func TestAdviseClaimsNothingForATokenThatMissesAGuest(t *testing.T) {
	sample := proxmoxtest.Sample(7, 20)
	sample.Guests[105].Hidden, sample.Node("pve7").Offline = true, true
	out := adviseOutput(t, t.TempDir(), adviseArguments(proxmoxtest.Start(t, sample))...)
	require.Contains(t, out, "no saving is claimed")
	require.Contains(t, out, "it lacks VM.Audit on /vms/105")
	require.Contains(t, out, "it does not answer")
}

func TestAdviseReadsAStoreButCreatesNone(t *testing.T) {
	data := filepath.Join(t.TempDir(), "data")
	read := func() {
		root := Snug()
		root.AddCommand(&cobra.Command{Use: "read", RunE: func(command *cobra.Command, _ []string) error {
			return readStoredHistory(command, time.Hour, advise.NewHistory(time.Now(), time.Hour))
		}})
		root.SetArgs([]string{"read", "--data", data})
		require.NoError(t, root.ExecuteContext(t.Context()))
	}
	read()
	require.NoDirExists(t, data)
	adviseOutput(t, data, "hosts")
	read()
}

func TestAProxmoxMonitorSpeaksForTheNodesAlone(t *testing.T) {
	server, dir := proxmoxtest.Start(t, proxmoxtest.Sample(3, 6)), t.TempDir()
	settings := filepath.Join(filepath.Dir(server.TokenFile), "snug.yaml")
	require.NoError(t, os.WriteFile(settings, []byte("monitor: {drivers: {proxmox: {endpoints: ['"+server.URL+"'], token_file: token, ca_file: ca.pem}}}"), 0o600))
	root := Snug()
	root.AddCommand(&cobra.Command{Use: "watch", RunE: online(askStore, func(command *cobra.Command, _ []string, client *api.Client) error {
		require.Eventually(t, func() bool {
			hosts, _ := listHosts(command.Context(), client, true)
			return len(hosts) == 3 && hosts[0].Name == "pve1" && len(hosts[2].VMs) == 2
		}, time.Minute, 20*time.Millisecond)
		return nil
	})})
	root.SetArgs([]string{"watch", "--data", dir, "--config", settings})
	require.NoError(t, root.ExecuteContext(t.Context()))
}
