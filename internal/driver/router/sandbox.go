package router

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	frrDir = "/usr/lib/frr"
	vtysh  = "/usr/bin/vtysh"
	ping   = "/usr/bin/ping"

	// What one router may take of the host: for each writable directory, and for each process.
	scratchBytes = "8388608"
	memoryLimit  = "--data=536870912"

	patience = time.Minute
)

// daemons are started beside zebra, where FRR has them.
var daemons = []string{"mgmtd", "staticd", "ospfd", "ospf6d", "bgpd", "isisd", "ripd", "ripngd"}

// daemonOptions close the telnet port, and leave the configuration to vtysh.
var daemonOptions = []string{"--vty_port", "0", "--limit-fds", "1024"}

var errNotRunning = errors.New("the router is not running")

// sandbox is one router: FRR in new namespaces of every type, as a user
// who owns nothing on the host. It sees FRR, ping and the system's libraries
// read-only, and has no shell. Its user may do with that whatever vtysh allows.
type sandbox struct{ name, dir string }

// infoFile is where bubblewrap itself writes the sandbox's process ID, so that no crash of snug can lose it.
func (s sandbox) infoFile() string { return filepath.Join(s.dir, s.name+".sandbox") }

// pid returns the sandbox's first process. That carries the path of infoFile
// among its arguments, which a later process with the same ID does not.
func (s sandbox) pid() (int, error) {
	var info struct {
		PID int `json:"child-pid"`
	}
	content, _ := os.ReadFile(s.infoFile())
	if json.Unmarshal(content, &info) != nil {
		return 0, errNotRunning
	}
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", info.PID))
	if !bytes.Contains(arguments, []byte("\x00"+s.infoFile()+"\x00")) {
		return 0, errNotRunning
	}
	return info.PID, nil
}

func (s sandbox) arguments() []string {
	arguments := strings.Fields(`--unshare-all --unshare-user --uid 0 --gid 0 --cap-add ALL --new-session --info-fd 3
		--proc /proc --dev /dev --remount-ro /dev
		--symlink usr/lib /lib --symlink usr/lib64 /lib64 --symlink ../run /var/run
		--size ` + scratchBytes + ` --tmpfs /run --dir /run/frr
		--size ` + scratchBytes + ` --tmpfs /var/tmp
		--size ` + scratchBytes + ` --tmpfs /var/lib/frr
		--size ` + scratchBytes + ` --tmpfs /etc/frr
		--file 4 /etc/frr/frr.conf --file 5 /etc/frr/vtysh.conf --file 6 /etc/passwd --file 7 /etc/group
		--file 8 /etc/pam.d/frr`)
	libraries, _ := filepath.Glob("/usr/lib/*-linux-gnu*")
	loaders, _ := filepath.Glob("/usr/lib/ld-*")
	for _, path := range append(append(libraries, loaders...), "/usr/lib64", "/usr/share/yang", frrDir, vtysh, ping) {
		arguments = append(arguments, "--ro-bind-try", path, path)
	}
	// No such variable is set: the option only puts infoFile among the arguments, for pid.
	arguments = append(arguments, "--remount-ro", "/", "--chdir", "/", "--hostname", s.name,
		"--unsetenv", s.infoFile(), filepath.Join(frrDir, "zebra"))
	return append(arguments, daemonOptions...)
}

// start returns once zebra answers. The sandbox lasts as long as zebra does, and outlives snug.
func (s sandbox) start(ctx context.Context, userID uint32, config string) error {
	var files []*os.File
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	// These are descriptors 3 to 8 of the arguments.
	for _, input := range []struct{ suffix, content string }{
		{".sandbox", ""},
		{".conf", config + "\n"},
		{".vtysh", "service integrated-vtysh-config\n"},
		{".passwd", "frr:x:0:0::/:/\n"},
		{".group", "frr:x:0:\nfrrvty:x:0:frr\n"},
		{".pam", "auth sufficient pam_rootok.so\naccount sufficient pam_rootok.so\n"},
	} {
		path := filepath.Join(s.dir, s.name+input.suffix)
		if err := os.WriteFile(path, []byte(input.content), 0o600); err != nil {
			return err
		}
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	// Complaints go to a pipe that is closed after the start, since a router's user could fill a file with logs.
	complaints, complain, err := os.Pipe()
	if err != nil {
		return err
	}
	defer complaints.Close()
	command := exec.Command("prlimit", append([]string{memoryLimit, "--core=0", "bwrap"}, s.arguments()...)...)
	command.Env, command.Dir = []string{"PATH=/usr/bin:/usr/local/bin"}, "/"
	command.ExtraFiles, command.Stderr = files, complain
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: userID, Gid: userID}}
	if err := errors.Join(command.Start(), complain.Close()); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()

	// This is not cancelled, so that the process ID is on disk before anyone cleans up.
	return await(context.WithoutCancel(ctx), func() error {
		select {
		case err := <-ended:
			said, _ := io.ReadAll(io.LimitReader(complaints, 4<<10))
			return backoff.Permanent(fmt.Errorf("its sandbox ended (%w): %s", err, bytes.TrimSpace(said)))
		default:
		}
		pid, err := s.pid()
		if err == nil {
			_, err = os.Lstat(fmt.Sprintf("/proc/%d/root/run/frr/zebra.vty", pid))
		}
		return err
	})
}

// configure starts the routing daemons and loads the configuration.
func (s sandbox) configure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, daemon := range daemons {
		program := filepath.Join(frrDir, daemon)
		if _, err := os.Stat(program); err != nil {
			continue
		}
		if output, err := s.run(ctx, program, append([]string{"--daemon"}, daemonOptions...)...); err != nil {
			return fmt.Errorf("%s: %w: %s", daemon, err, output)
		}
	}
	if output, err := s.run(ctx, vtysh, "-c", "configure", "-c", "ip forwarding", "-c", "ipv6 forwarding"); err != nil {
		return fmt.Errorf("turning forwarding on: %w: %s", err, output)
	}
	if output, err := s.run(ctx, vtysh, "--boot"); err != nil {
		return fmt.Errorf("its configuration is refused: %s", strings.TrimSpace(output))
	}
	return nil
}

// run runs a program inside the sandbox, with none of snug's environment, and returns what it prints.
func (s sandbox) run(ctx context.Context, program string, arguments ...string) (string, error) {
	pid, err := s.pid()
	if err != nil {
		return "", err
	}
	enter := []string{memoryLimit, "--core=0", "nsenter", "--target", strconv.Itoa(pid), "--all", "--root", "--wd", "--", program}
	command := exec.CommandContext(ctx, "prlimit", append(enter, arguments...)...)
	var output cappedText
	command.Env, command.Stdout, command.Stderr = []string{"PATH=/usr/bin", "HOME=/run", "VTYSH_HISTFILE=/dev/null"}, &output, &output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	err = command.Run()
	return string(output), err
}

// await repeats check until it passes.
func await(ctx context.Context, check func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, check() },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(patience))
	return err
}
