package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/advise"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver/proxmox"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/web"
)

// adviseFlags are the options of snug advise.
type adviseFlags struct {
	advise.Options
	proxmox           proxmox.Config
	uris, sharedPaths []string
	last, save        string
	all               bool
}

var adviseSpans = map[string]time.Duration{"week": 7 * 24 * time.Hour, "month": 30 * 24 * time.Hour}

func adviseCommands() []*cobra.Command {
	var flags adviseFlags
	command := &cobra.Command{
		Use:   "advise {--proxmox HOST | --libvirt URI...}",
		Short: "Report what a Proxmox or libvirt cluster could save, and what it risks",
		Long: "Report oversized and starved VMs, what the loss of a host would do, and the hosts that could sleep.\n" +
			"It needs no daemon and only reads. For Proxmox, a token with the role PVEAuditor is enough.",
		Example: "  snug advise --proxmox pve1.example.org --proxmox-token-file token --proxmox-ca-file pve-root-ca.pem\n" +
			"  snug advise --libvirt qemu+ssh://big-1/system --libvirt qemu+ssh://big-2/system --watts 120,400",
		Args: cobra.NoArgs,
		RunE: flags.run,
	}
	set := command.Flags()
	set.StringSliceVar(&flags.proxmox.Endpoints, "proxmox", nil, "read the Proxmox cluster of this `host`; name several to fall back on")
	set.StringVar(&flags.proxmox.TokenFile, "proxmox-token-file", "", "read USER@REALM!NAME=SECRET from this `file` (or set "+proxmox.TokenVariable+")")
	set.StringVar(&flags.proxmox.CAFile, "proxmox-ca-file", "", "trust the certificates that this `file` signed")
	set.StringSliceVar(&flags.proxmox.Fingerprints, "proxmox-fingerprint", nil, "trust the certificate with this `SHA-256` fingerprint")
	set.StringArrayVar(&flags.uris, "libvirt", nil, "read the libvirt host at this `URI`; repeat it for each host")
	set.StringArrayVar(&flags.sharedPaths, "shared-path", nil, "a `directory` that is the same storage on every libvirt host")
	set.StringVar(&flags.last, "last", "week", "the history to read: week or month")
	set.Float64SliceVar((*[]float64)(&flags.Power), "watts", nil, "what a host draws, as `IDLE,FULL`")
	set.Float64Var(&flags.PricePerKWh, "price", 0.15, "of a kWh, in your currency")
	set.Float64Var(&flags.MemoryOvercommit, "memory-overcommit", 1, "how many times its memory a host's VMs may be given")
	set.StringVar(&flags.save, "save", "", "write the cluster and its usage to this `file`, for plan and simulate")
	set.BoolVar(&flags.all, "all", false, "list every VM, host and move, however many")
	command.MarkFlagsOneRequired("proxmox", "libvirt")
	command.MarkFlagsMutuallyExclusive("proxmox", "libvirt")
	addHTMLFlag(command)
	return []*cobra.Command{command}
}

func (f *adviseFlags) check() error {
	isBad := func(amount float64) bool { return !(amount >= 0) || math.IsInf(amount, 0) }
	switch {
	case adviseSpans[f.last] == 0:
		return fmt.Errorf("--last is week or month, not %q", f.last)
	case len(f.Power) == 1 || slices.ContainsFunc(f.Power, isBad) || !slices.IsSorted(f.Power):
		return errors.New("--watts takes the watts when idle and at full load, such as 120,400")
	case isBad(f.PricePerKWh):
		return errors.New("--price cannot be negative")
	case !(f.MemoryOvercommit >= 1 && f.MemoryOvercommit <= 10):
		return errors.New("--memory-overcommit must be between 1 and 10")
	}
	return nil
}

func (f *adviseFlags) run(command *cobra.Command, _ []string) error {
	if err := f.check(); err != nil {
		return err
	}
	read, history := f.readProxmox, advise.NewHistory(time.Now(), adviseSpans[f.last])
	if len(f.uris) > 0 {
		read = f.readLibvirt
	}
	inventory, err := read(command, history)
	if err != nil {
		return err
	}
	report, scenario, err := advise.Advise(command.Context(), inventory, history, f.Options)
	if err != nil {
		return err
	}
	file := &clusterfile.File{
		Cluster: scenario.Cluster, Scenario: clusterfile.Scenario{Scenario: scenario}, Units: map[string]format.Unit{cluster.Memory: format.Bytes},
	}
	err = showWithReport(command, web.AdviceReport(&report), report, func(w io.Writer) {
		advicePrinter{planPrinter{w, file, planAnswer{report.Plan, &report.Verdict}, f.all}, &report}.print()
	})
	if err != nil || f.save == "" {
		return err
	}
	var content bytes.Buffer
	if err := clusterfile.Write(&content, file); err != nil {
		return err
	}
	return renameio.WriteFile(f.save, content.Bytes(), 0o666, renameio.WithTempDir(filepath.Dir(f.save)))
}
