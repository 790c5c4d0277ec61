package guesttest

import (
	"context"
	_ "embed" // for the scripts
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// KernelArguments is the command line that the guest's kernel needs.
const KernelArguments = "console=ttyS0 quiet panic=-1"

// modules are loaded in this order: with virtio before virtio_ring the balloon silently does nothing.
const modules = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_balloon " +
	"virtio_blk failover net_failover virtio_net cdrom isofs button evdev"

//go:embed guest_init.sh
var guestInit []byte

// Guest is a tiny Linux of Debian's kernel and BusyBox. As a VM it prints its
// cloud-init meta-data, runs its user-data as a script, obeys the power button,
// and each second writes "tick N" to its console and to the start of its disk.
type Guest struct {
	Kernel, Initrd string
	// Disk is an empty qcow2 image.
	Disk string
	// Root is a root file system for containers.
	Root string
}

// BuildGuest assembles the guest in dir from installed packages.
func BuildGuest(t testing.TB, dir string) Guest {
	t.Helper()
	Require(t, "busybox", "cpio", "qemu-img")
	kernels, _ := filepath.Glob("/boot/vmlinuz-*-cloud-amd64")
	require.NotEmpty(t, kernels, "install linux-image-cloud-amd64")
	version := strings.TrimPrefix(kernels[0], "/boot/vmlinuz-")

	guest := Guest{
		Kernel: filepath.Join(dir, "kernel"), Initrd: filepath.Join(dir, "initrd"),
		Disk: filepath.Join(dir, "base.qcow2"), Root: filepath.Join(dir, "root"),
	}
	require.NoError(t, os.MkdirAll(guest.Root, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(guest.Root, "init"), guestInit, 0o755))
	shell(t, `cd "$1/root"
		mkdir -p bin dev modules proc seed sys tmp
		cp "$(command -v busybox)" bin/
		for applet in $(bin/busybox --list | grep -vx busybox); do ln -s busybox "bin/$applet"; done
		order=10
		for module in $3; do
			cp "/lib/modules/$2/$(grep -o "^[^:]*/$module\.ko" "/lib/modules/$2/modules.dep")" "modules/$order.ko"
			order=$((order + 1))
		done
		find . | cpio -o -H newc --quiet >../initrd
		cp "/boot/vmlinuz-$2" ../kernel
		qemu-img create -q -f qcow2 ../base.qcow2 16M`, dir, version, modules)
	return guest
}

// Boot runs a static program as root in a fresh guest, which has cgroup v2
// alone and an empty /dev/vda. It returns what the console showed, and fails the test if the program fails.
func Boot(t testing.TB, program string, arguments ...string) string {
	t.Helper()
	Require(t, "qemu-system-x86_64")
	guest, extra := BuildGuest(t, t.TempDir()), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(extra, "arguments"), []byte(strings.Join(arguments, "\x00")), 0o644))
	// The kernel unpacks archives that follow one another.
	shell(t, `cp "$1" "$2/test"; cd "$2"; ls | cpio -o -H newc --quiet >>"$3"`, program, extra, guest.Initrd)

	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg", "-m", "512",
		"-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-drive", "if=virtio,format=qcow2,file="+guest.Disk,
		"-kernel", guest.Kernel, "-initrd", guest.Initrd, "-append", KernelArguments).CombinedOutput()
	console := strings.ReplaceAll(string(output), "\r", "")
	require.NoError(t, err, console)
	require.True(t, strings.Contains(console, "exit status 0\n"), console)
	return console
}

// InGuest reports whether this process was started by [Boot].
func InGuest() bool { return os.Getenv("SNUG_TEST_IN_GUEST") == "1" }

// BootTests builds the tests of the current package and, through [Boot], runs those that match the pattern.
func BootTests(t testing.TB, pattern string) string {
	t.Helper()
	Require(t, "go")
	program := filepath.Join(t.TempDir(), "test")
	shell(t, `CGO_ENABLED=0 go test -c -ldflags=-s -o "$1"`, program)
	console := Boot(t, program, "-test.v", "-test.run", pattern)
	require.True(t, strings.Contains(console, "--- PASS"), "no test ran:\n%s", console)
	return console
}

var tickLine = regexp.MustCompile(`(?m)^tick (\d+)\r?\n`)

// Ticks returns the counts on a guest's console. They are 1, 2, 3, … for as
// long as exactly one copy of it has been running.
func Ticks(console []byte) []int {
	var ticks []int
	for _, match := range tickLine.FindAllSubmatch(console, -1) {
		tick, _ := strconv.Atoi(string(match[1]))
		ticks = append(ticks, tick)
	}
	return ticks
}
