package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/libvirt"
	"github.com/snugvm/snug/internal/driver/process"
	"github.com/snugvm/snug/internal/driver/proxmox"
	"github.com/snugvm/snug/internal/driver/router"
	"github.com/snugvm/snug/internal/format"
)

// driversSection turns on each driver that it names. With none, a monitor only measures.
type driversSection struct {
	Process *processSection `json:"process"`
	Libvirt *libvirt.Config `json:"libvirt"`
	Proxmox *proxmox.Config `json:"proxmox"`
	Router  *router.Config  `json:"router"`
}

// areRemote reports whether the drivers run nothing on the monitor's own machine, which is then no host.
func (s *driversSection) areRemote() bool {
	return s.Proxmox != nil && *s == driversSection{Proxmox: s.Proxmox}
}

// turnOn adds the named drivers with their defaults, unless the file has set them up.
func (s *driversSection) turnOn(names []string) error {
	for _, name := range names {
		switch name {
		case "process":
			s.Process = cmp.Or(s.Process, &processSection{})
		case "libvirt":
			s.Libvirt = cmp.Or(s.Libvirt, &libvirt.Config{})
		case "proxmox":
			s.Proxmox = cmp.Or(s.Proxmox, &proxmox.Config{})
		case "router":
			s.Router = cmp.Or(s.Router, &router.Config{})
		default:
			return format.Unknown("driver", name, []string{"process", "libvirt", "proxmox", "router"})
		}
	}
	return nil
}

type processSection struct {
	Path      string            `json:"path"`
	Accounts  map[string]string `json:"accounts"`
	FirstUID  int               `json:"first_uid"`
	UIDs      int               `json:"uids"`
	SoleUser  string            `json:"sole_user"`
	StopGrace time.Duration     `json:"stop_grace"`
	MaxOutput format.Size       `json:"max_output"`
}

func (c *config) drivers() (drivers []driver.Driver, err error) {
	open := func(opened driver.Driver, openErr error) {
		if err = errors.Join(err, openErr); openErr == nil {
			drivers = append(drivers, opened)
		}
	}
	section := &c.Monitor.Drivers
	if section.Process != nil {
		open(process.New(section.Process.config(filepath.Join(c.dir, "process"))))
	}
	if section.Libvirt != nil {
		open(libvirt.New(*section.Libvirt))
	}
	if section.Proxmox != nil {
		config := *section.Proxmox
		config.TokenFile, config.CAFile = c.resolve(filePath(config.TokenFile)), c.resolve(filePath(config.CAFile))
		open(proxmox.New(config))
	}
	if section.Router != nil {
		section.Router.Dir = cmp.Or(section.Router.Dir, filepath.Join(c.dir, "router"))
		open(router.New(*section.Router))
	}
	if err != nil {
		for _, opened := range drivers {
			err = errors.Join(err, opened.Close())
		}
		return nil, err
	}
	return drivers, nil
}

func (s *processSection) config(dir string) process.Config {
	config := process.Config{
		Dir: dir, Path: s.Path, Accounts: s.Accounts, FirstUID: uint32(s.FirstUID), UIDs: uint32(s.UIDs),
		SoleUser: s.SoleUser, StopGrace: s.StopGrace, MaxOutputBytes: int64(s.MaxOutput),
	}
	if os.Geteuid() != 0 {
		// Tasks will have this account's rights, so they are this account's to submit, with its programs.
		config.SoleUser, config.Path = cmp.Or(s.SoleUser, localUser()), cmp.Or(s.Path, os.Getenv("PATH"))
	}
	return config
}
