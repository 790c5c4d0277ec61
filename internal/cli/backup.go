package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/store/ledger"
	"github.com/snugvm/snug/internal/store/performance"
)

// storeKind is one of the two stores. A backup is laid out like a data directory.
type storeKind struct {
	name  string
	path  func(data string) string
	check func(path string) error
	// rewind, if set, readies a copy of a backup for use.
	rewind func(path string, now time.Time) error
}

var storeKinds = []storeKind{
	{api.PlacerStore, func(data string) string { return filepath.Join(placerDir(data), ledger.FileName) }, ledger.Check, ledger.Rewind},
	{api.AgentStore, func(data string) string { return filepath.Join(agentDir(data), performance.FileName) }, performance.Check, nil},
}

// storesIn returns the stores that a directory holds, which must be at least one.
func storesIn(dir string) (found []storeKind, err error) {
	for _, kind := range storeKinds {
		if _, err := os.Stat(kind.path(dir)); !errors.Is(err, fs.ErrNotExist) {
			found = append(found, kind)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s holds neither of snug's stores", dir)
	}
	return found, nil
}

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup DIR",
		Short: "Copy both stores into a new directory while snug runs, and check the copies",
		Args:  cobra.ExactArgs(1),
		RunE: online(askExistingStore, func(command *cobra.Command, args []string, client *api.Client) error {
			if err := os.Mkdir(args[0], 0o700); err != nil {
				return err
			}
			for _, kind := range storeKinds {
				body, err := client.Backup(command.Context(), kind.name)
				if err == nil {
					err = errors.Join(kind.install(body, kind.path(args[0]), nil), body.Close())
				}
				if err != nil {
					return fmt.Errorf("back up the %s's store: %w", kind.name, err)
				}
			}
			return showStores(command, args[0], storeKinds, "is saved and sound")
		}),
	}
}

// install puts a store at path in one step, once the whole of it has been read and found sound.
func (k storeKind) install(from io.Reader, path string, prepare func(pending string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	bar := newProgress(-1, "copying the "+k.name+"'s store")
	_, err = io.Copy(io.MultiWriter(pending, bar), from)
	if _ = bar.Close(); err == nil {
		err = k.check(pending.Name())
	}
	if err == nil && prepare != nil {
		err = prepare(pending.Name())
	}
	if err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

func restoreCommand() *cobra.Command {
	var only string
	command := &cobra.Command{
		Use:   "restore DIR",
		Short: "Put a backup's stores in the data directory, keeping the old ones beside them",
		Long: `Put a backup's stores in the data directory, with their daemons stopped.
The stores that were there are kept beside them, under a name with the time.

Tasks that were waiting and are not repeatable fail, since they may have run.
Tokens that were revoked after the backup work again: see snug token list.`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			data, err := dataDir(command)
			kinds, findErr := storesIn(args[0])
			if err = cmp.Or(err, findErr); err != nil {
				return err
			}
			if kinds = slices.DeleteFunc(kinds, func(kind storeKind) bool { return only != "" && kind.name != only }); len(kinds) == 0 {
				return fmt.Errorf("%s holds no store named %q", args[0], only)
			}
			for _, kind := range kinds {
				if err := cmp.Or(kind.check(kind.path(args[0])), requireClosed(kind.path(data))); err != nil {
					return err
				}
			}
			for _, kind := range kinds {
				if err := kind.restore(kind.path(args[0]), kind.path(data)); err != nil {
					return err
				}
			}
			return showStores(command, data, kinds, "is restored")
		},
	}
	command.Flags().StringVar(&only, "only", "", "restore only this `store`: placer or agent")
	return command
}

// requireClosed tries the lock that bbolt holds on an open store.
func requireClosed(path string) error {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if free, err := lock.TryLock(); !free && !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("%s is in use: stop its daemon first", path))
	}
	return nil
}

func (k storeKind) restore(from, to string) error {
	backup, err := os.Open(from)
	if err != nil {
		return err
	}
	defer backup.Close()
	return k.install(backup, to, func(pending string) error {
		now := time.Now()
		if k.rewind != nil {
			if err := k.rewind(pending, now); err != nil {
				return err
			}
		}
		if err := giveToOwnerOf(filepath.Dir(to), pending); err != nil {
			return err
		}
		if err := os.Link(to, to+".before-"+now.Format("20060102-150405.000")); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// giveToOwnerOf lets a daemon's own account open what root has restored for it.
func giveToOwnerOf(dir, path string) error {
	var owner syscall.Stat_t
	if err := syscall.Stat(dir, &owner); err != nil || os.Geteuid() != 0 {
		return err
	}
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [DIR]",
		Short: "Read every record of a backup, or of the data directory while snug is stopped",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			dir := command.Flag("data").Value.String()
			if len(args) == 1 {
				dir = args[0]
			}
			kinds, err := storesIn(dir)
			for _, kind := range kinds {
				err = errors.Join(err, kind.check(kind.path(dir)))
			}
			if err != nil {
				return err
			}
			return showStores(command, dir, kinds, "is sound")
		},
	}
}

func showStores(command *cobra.Command, dir string, kinds []storeKind, verdict string) error {
	var paths []string
	for _, kind := range kinds {
		paths = append(paths, kind.path(dir))
	}
	return show(command, map[string]any{"stores": paths}, func(w io.Writer) {
		for _, path := range paths {
			fmt.Fprintln(w, path, verdict)
		}
	})
}
