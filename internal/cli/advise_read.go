package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/snugvm/snug/internal/advise"
	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/libvirt"
	"github.com/snugvm/snug/internal/driver/proxmox"
	"github.com/snugvm/snug/internal/store/performance"
)

const (
	libvirtHostsAtOnce = 8
	libvirtTimeout     = time.Minute
)

func (f *adviseFlags) readProxmox(command *cobra.Command, history *advise.History) (inventory advise.Inventory, err error) {
	f.proxmox.ReadOnly = true
	source, err := proxmox.New(f.proxmox)
	if err != nil {
		return inventory, err
	}
	defer source.Close()
	views, err := source.Look(command.Context())
	if err != nil {
		return inventory, err
	}
	if inventory, err = inventoryOf(views); err != nil {
		return inventory, err
	}
	progress := newProgress(max(len(inventory.VMs), 1), "reading history")
	defer progress.Close()
	return inventory, source.History(command.Context(), f.last, func(series cluster.Series) {
		history.Add(series, proxmox.LongestStep)
		_ = progress.Add(1)
	})
}

func (f *adviseFlags) readLibvirt(command *cobra.Command, history *advise.History) (inventory advise.Inventory, err error) {
	views := make([][]driver.View, len(f.uris))
	group, ctx := errgroup.WithContext(command.Context())
	group.SetLimit(libvirtHostsAtOnce)
	for i, uri := range f.uris {
		group.Go(func() error {
			source, err := libvirt.New(libvirt.Config{URI: uri, ReadOnly: true, SharedPaths: f.sharedPaths})
			if err != nil {
				return err
			}
			defer source.Close()
			ctx, cancel := context.WithTimeout(ctx, libvirtTimeout)
			defer cancel()
			views[i], err = source.Look(ctx)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return inventory, err
	}
	if inventory, err = inventoryOf(slices.Concat(views...)); err != nil {
		return inventory, err
	}
	for i := range inventory.VMs {
		// The driver pins every guest with a disk that the other hosts lack.
		vm := &inventory.VMs[i]
		vm.SharedDisk = vm.SharedDisk || !vm.Pinned
	}
	return inventory, readStoredHistory(command, adviseSpans[f.last], history)
}

// inventoryOf joins the views. A name that several VMs have gets each one's host added, and so finds no history.
func inventoryOf(views []driver.View) (inventory advise.Inventory, err error) {
	hosts, namesakes := map[string]bool{}, map[string]int{}
	for _, view := range views {
		for _, sighting := range view.VMs {
			namesakes[sighting.VM.Name]++
		}
	}
	for _, view := range views {
		host := view.Host
		if hosts[host.Name] {
			return inventory, fmt.Errorf("two of the hosts are both called %s", host.Name)
		}
		if hosts[host.Name] = true; host.Reserve == nil {
			host.Reserve = driver.DefaultReserve(host.Capacity)
		}
		inventory.Hosts, inventory.Rules = append(inventory.Hosts, host), append(inventory.Rules, view.Rules...)
		if view.Partial {
			inventory.Partial = append(inventory.Partial, host.Name)
		}
		for _, sighting := range view.VMs {
			vm := sighting.VM
			if vm.Host = host.Name; namesakes[vm.Name] > 1 {
				vm.Name += "@" + host.Name
			}
			if sighting.End == nil {
				inventory.VMs = append(inventory.VMs, vm)
			}
		}
	}
	return inventory, nil
}

// readStoredHistory reads snug's own samples, if there is a placer or a store. It creates neither.
func readStoredHistory(command *cobra.Command, span time.Duration, history *advise.History) error {
	server, err := findServer(command)
	if err != nil {
		return err
	}
	dir, err := dataDir(command)
	if err != nil {
		return err
	}
	if store, _ := os.Stat(filepath.Join(agentDir(dir), performance.FileName)); store == nil && server == nil {
		return nil
	}
	return connect(command, askStore, func(ctx context.Context, client *api.Client) error {
		window := api.SeriesWindow{From: time.Now().Add(-span), Step: advise.Step.Seconds(), Metrics: advise.Metrics()}
		_, err := allPages(func(cursor string) ([]struct{}, string, error) {
			window.Cursor = cursor
			page, err := api.GetSeries.Call(ctx, client, api.SeriesQuery{SeriesWindow: window})
			for _, series := range page.Series {
				history.Add(series, advise.Step)
			}
			return nil, page.Next, err
		})
		return err
	})
}
