package process

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/snugvm/snug/internal/probe"
)

// account is who a root monitor's task runs as.
type account struct {
	Name   string   `json:"name"`
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups,omitempty"`
	// Unlisted accounts are in no passwd file.
	Unlisted bool `json:"unlisted,omitempty"`
}

// accounts gives each snug user an account. A uid, once given, is never given to another.
type accounts struct {
	local        map[string]account
	first, count uint32
	path         string

	mutex sync.Mutex
	table uidTable
}

type uidTable struct {
	Format int               `json:"format"`
	UIDs   map[string]uint32 `json:"uids"`
}

func openAccounts(config Config) (*accounts, error) {
	// Above what LDAP, SSSD and containers hand out, or else the gap that systemd leaves in 16 bits.
	first, count := uint32(2_100_000_000), uint32(1_000_000)
	if !bytes.Contains(probe.ReadText("/proc/self/uid_map"), []byte("4294967295")) {
		first, count = 60706, 478
	}
	a := &accounts{
		local: make(map[string]account),
		first: cmp.Or(config.FirstUID, first), count: cmp.Or(config.UIDs, count),
		path: filepath.Join(config.Dir, "uids.json"),
	}
	if uint64(a.first)+uint64(a.count) > 1<<31 {
		return nil, fmt.Errorf("%d uids from %d pass the largest safe one, %d", a.count, a.first, 1<<31-1)
	}
	var err error
	for snugUser, name := range config.Accounts {
		if a.local[snugUser], err = localAccount(name); err != nil {
			return nil, fmt.Errorf("the account for user %q: %w", snugUser, err)
		}
	}
	a.table, err = readJSON[uidTable](a.path)
	if errors.Is(err, fs.ErrNotExist) {
		a.table, err = uidTable{jobFormat, make(map[string]uint32)}, nil
	}
	if err == nil && (a.table.Format != jobFormat || a.table.UIDs == nil) {
		err = fmt.Errorf("%s is damaged or from a newer snug", a.path)
	}
	return a, err
}

func localAccount(name string) (account, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return account{}, err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return account{}, err
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return account{}, err
		}
		ids = append(ids, uint32(id))
	}
	if ids[0] == 0 {
		return account{}, fmt.Errorf("%s is root, which no task runs as", name)
	}
	return account{Name: name, UID: ids[0], GID: ids[1], Groups: ids[2:]}, nil
}

func (a *accounts) of(snugUser string) (*account, error) {
	if local, mapped := a.local[snugUser]; mapped {
		return &local, nil
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	uid, given := a.table.UIDs[snugUser]
	if !given {
		var err error
		if uid, err = a.freeUID(snugUser); err != nil {
			return nil, err
		}
		a.table.UIDs[snugUser] = uid
		if err := writeJSON(a.path, a.table); err != nil {
			delete(a.table.UIDs, snugUser)
			return nil, err
		}
	}
	return &account{Name: fmt.Sprint("snug", uid), UID: uid, GID: uid, Unlisted: true}, nil
}

// freeUID starts from a hash of the name, so that hosts which share a file system agree without talking.
func (a *accounts) freeUID(snugUser string) (uint32, error) {
	taken := make(map[uint32]bool, len(a.table.UIDs))
	for _, uid := range a.table.UIDs {
		taken[uid] = true
	}
	for step := range a.count {
		uid := a.first + (hash(snugUser)%a.count+step)%a.count
		if !taken[uid] && !listed(fmt.Sprint(uid)) {
			return uid, nil
		}
	}
	return 0, fmt.Errorf("all %d uids from %d are taken: give the monitor a larger range", a.count, a.first)
}

func listed(id string) bool {
	_, userErr := user.LookupId(id)
	_, groupErr := user.LookupGroupId(id)
	return userErr == nil || groupErr == nil
}

// firstClosed returns the outermost directory on the way to dir that the account may not enter.
func (a *account) firstClosed(dir string) (closed string) {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			continue
		}
		search := fs.FileMode(0o001)
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid == a.UID {
			search = 0o100
		} else if owner.Gid == a.GID || slices.Contains(a.Groups, owner.Gid) {
			search = 0o010
		}
		if info.Mode()&search == 0 {
			closed = dir
		}
	}
	return closed
}
