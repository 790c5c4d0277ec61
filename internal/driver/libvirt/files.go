package libvirt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	virt "github.com/digitalocean/go-libvirt"

	"github.com/snugvm/snug/internal/cluster"
)

// The names in a guest's directory. A container's script, output and status lie in controlDir of its root.
const (
	diskFile   = "disk.qcow2"
	seedFile   = "seed.iso"
	outputFile = "output"
	statusFile = "status"
	scriptFile = "run"
	rootDir    = "root"
	controlDir = ".snug"
)

func run(ctx context.Context, dir, program string, arguments ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, program, arguments...)
	var complaint bytes.Buffer
	command.Dir, command.Stderr = dir, &complaint
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return output, nil
}

// makeDisk makes a copy-on-write disk in a private directory.
func makeDisk(ctx context.Context, dir string, order *cluster.Start, image Image) error {
	format := cmp.Or(image.Format, "qcow2")
	description, err := run(ctx, dir, "qemu-img", "info", "--force-share", "--output=json", "-f", format, image.Disk)
	if err != nil {
		return err
	}
	var base struct {
		Size float64 `json:"virtual-size"`
	}
	if err := json.Unmarshal(description, &base); err != nil {
		return err
	}
	size := strconv.FormatFloat(base.Size+image.freeDisk(order), 'f', 0, 64)
	if _, err := run(ctx, dir, "qemu-img", "create", "-f", "qcow2", "-F", format, "-b", image.Disk, diskFile, size); err != nil {
		return err
	}
	return os.Chmod(filepath.Join(dir, diskFile), 0o600)
}

// makeVMFiles fills a private directory with a disk and a cloud-init seed, and then lets QEMU in.
// A VM that resumes gets no empty disk, which after a crash could be taken for its own.
func makeVMFiles(ctx context.Context, dir string, order cluster.Start, image Image) error {
	if order.Resume == (cluster.Attempt{}) {
		if err := makeDisk(ctx, dir, &order, image); err != nil {
			return err
		}
	}
	// To cloud-init a new instance means new host keys and running the command, so a resumed server keeps its ID.
	hostname := "snug-" + order.Attempt.Task
	instance, userData := hostname, []byte("#cloud-config\n{}\n")
	if len(order.Request.Command) > 0 {
		instance, userData = order.Attempt.String(), script(vmScript, &order.Request)
	}
	metadata, err := json.Marshal(struct {
		ID       string   `json:"instance-id"`
		Hostname string   `json:"local-hostname"`
		Keys     []string `json:"public-keys,omitempty"`
	}{instance, hostname, strings.FieldsFunc(order.Request.SSHKey, func(r rune) bool { return r == '\n' || r == '\r' })})
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{"meta-data": metadata, "user-data": userData, outputFile: nil, statusFile: nil} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	if _, err := run(ctx, dir, "genisoimage", "-quiet", "-V", "cidata", "-J", "-r", "-o", seedFile, "meta-data", "user-data"); err != nil {
		return err
	}
	return errors.Join(os.Chmod(filepath.Join(dir, seedFile), 0o600), os.Chmod(dir, 0o711))
}

// makeContainerFiles copies the image into a private directory, and hands both to the container's users.
func makeContainerFiles(ctx context.Context, dir string, request *cluster.Request, image Image, firstID int) error {
	if _, err := run(ctx, dir, "cp", "--archive", "--reflink=auto", image.Root+"/.", rootDir); err != nil {
		return err
	}
	// An image may hold links that lead out of it, which a Root does not follow.
	root, err := os.OpenRoot(filepath.Join(dir, rootDir))
	if err != nil {
		return err
	}
	defer root.Close()
	files := map[string][]byte{filepath.Join(controlDir, scriptFile): script(containerScript, request)}
	if request.SSHKey != "" {
		files["root/.ssh/authorized_keys"] = []byte(request.SSHKey + "\n")
	}
	for name, content := range files {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o700), root.WriteFile(name, content, 0o600)); err != nil {
			return err
		}
	}
	if err := shiftOwners(root.Name(), firstID); err != nil {
		return err
	}
	return errors.Join(os.Chown(dir, -1, firstID), os.Chmod(dir, 0o710))
}

func shiftOwners(root string, firstID int) error {
	shift := func(id uint32) int {
		if id >= containerIDs { // a file with two names comes by twice
			return int(id)
		}
		return firstID + int(id)
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		owner := info.Sys().(*syscall.Stat_t)
		if err := os.Lchown(path, shift(owner.Uid), shift(owner.Gid)); err != nil {
			return err
		}
		if info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 { // a new owner clears these
			return os.Chmod(path, info.Mode())
		}
		return nil
	})
}

// readFile reads part of the guest's output or status. A container controls
// its files, so only a regular one within its root is read. One not yet written is empty.
func (g *guest) readFile(name string, offset int64, limit int) ([]byte, error) {
	dir := g.mark.Dir
	if g.kind() == cluster.KindLXC {
		dir, name = filepath.Join(dir, rootDir), filepath.Join(controlDir, name)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the %s of %s is not a file", name, g.domain.Name)
	}
	return io.ReadAll(io.NewSectionReader(file, offset, int64(limit)))
}

// Output implements [driver.OutputKeeper]: a VM's serial console, or what a container's command printed.
func (d *Driver) Output(ctx context.Context, attempt cluster.Attempt, offset int64, limit int) (output []byte, err error) {
	err = d.withGuest(ctx, attempt, func(g *guest) (err error) {
		output, err = g.readFile(outputFile, offset, limit)
		return err
	})
	return output, err
}

// runsElsewhere reports whether a QEMU on another host holds the lock on the
// disk. A host that crashed at the end of a move still defines the guest, and does not know why it is off.
func (g *guest) runsElsewhere(ctx context.Context) bool {
	if g.mark == nil || g.kind() != cluster.KindKVM || !g.isOff() {
		return false
	}
	endedHere := g.reason == int32(virt.DomainShutoffShutdown) || g.mark.Stopping && g.reason == int32(virt.DomainShutoffDestroyed)
	return !endedHere && diskIsLocked(ctx, g.mark.Dir)
}

func diskIsLocked(ctx context.Context, dir string) bool {
	_, err := run(ctx, dir, "qemu-img", "info", "-f", "qcow2", diskFile)
	return err != nil && strings.Contains(err.Error(), `"write" lock`)
}
