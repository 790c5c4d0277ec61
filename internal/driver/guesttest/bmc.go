package guesttest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// BMC is OpenIPMI's emulator, listening on loopback.
type BMC struct {
	Address, User, Password string
}

// Machine is what a BMC switches.
type Machine struct {
	IsOn func() bool
	// On and Cut switch the power. Shutdown presses the power button.
	On, Cut, Shutdown func()
}

// Machine returns the host's switches. A test that runs more on the host, such as a monitor, wraps them.
func (h *Host) Machine() Machine {
	return Machine{IsOn: h.IsOn, Cut: h.Kill, Shutdown: h.Kill, On: func() {
		if err := h.powerOn(); err != nil {
			h.t.Errorf("powering %s on: %v", h.Name, err)
		}
	}}
}

const bmcConfig = `name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_admin md5
  guid 0123456789abcdef0123456789abcdef
endlan
chassis_control "%s/chassis"
user 2 true "%s" "%s" admin 10 md5
`

const bmcCommands = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
`

// The emulator runs this for each chassis command, and it asks the test through two pipes.
const bmcChassis = `#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >requests
head -n 1 replies
`

// StartBMC starts an emulated BMC for the machine.
func StartBMC(t testing.TB, machine Machine) BMC {
	t.Helper()
	Require(t, "ipmi_sim", "ipmitool")
	dir := openDir(t)
	probe, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	port := probe.LocalAddr().(*net.UDPAddr).Port
	bmc := BMC{Address: probe.LocalAddr().String(), User: "admin", Password: "emulated-secret"}
	require.NoError(t, probe.Close())

	config := fmt.Sprintf(bmcConfig, port, dir, bmc.User, bmc.Password)
	for name, text := range map[string]string{"config": config, "commands": bmcCommands, "chassis": bmcChassis} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	requests, replies := openPipe(t, dir, "requests"), openPipe(t, dir, "replies")
	var serving sync.WaitGroup
	serving.Go(func() {
		for lines := bufio.NewScanner(requests); lines.Scan(); {
			fmt.Fprintln(replies, machine.obey(lines.Text()))
		}
	})

	emulator := exec.Command("setpriv", "--pdeathsig", "KILL", "ipmi_sim", "-n", "-c", "config", "-f", "commands", "-s", dir)
	emulator.Dir, emulator.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, emulator.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-emulator.Process.Pid, syscall.SIGKILL)
		_ = emulator.Wait()
		_ = requests.Close()
		serving.Wait()
	})
	Await(t, func() error {
		return exec.Command("ipmitool", "-I", "lanplus", "-C", "3", "-N", "1", "-H", "127.0.0.1", "-p", fmt.Sprint(port),
			"-U", bmc.User, "-P", bmc.Password, "chassis", "power", "status").Run()
	})
	return bmc
}

func (m Machine) obey(request string) string {
	switch request {
	case "get power":
		if m.IsOn() {
			return "power:1"
		}
		return "power:0"
	case "set power 1":
		m.On()
	case "set power 0":
		m.Cut()
	case "set shutdown 1":
		m.Shutdown()
	}
	return ""
}

func openPipe(t testing.TB, dir, name string) *os.File {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	return pipe
}
