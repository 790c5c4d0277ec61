package power

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"time"

	"github.com/snugvm/snug/internal/driver"
)

// Nothing acknowledges a wake-up packet, so several are sent.
const wakePackets = 3

// WakeOnLAN is a host without a BMC. It cannot be fenced, and its power cannot be read.
type WakeOnLAN struct {
	MAC string `json:"mac"`
	// Broadcast is where the packet goes: the host's subnet and a port, as in 192.0.2.255:9.
	Broadcast string `json:"broadcast"`
	// OffCommand shuts the host down, as in [ssh, root@big-1, systemctl, poweroff].
	OffCommand []string `json:"off_command,omitempty"`
}

type waker struct {
	WakeOnLAN
	mac     net.HardwareAddr
	timeout time.Duration
}

func newWaker(config WakeOnLAN, timeout time.Duration) (addressed, error) {
	mac, err := net.ParseMAC(config.MAC)
	if err != nil || len(mac) != 6 {
		return nil, fmt.Errorf("wake_on_lan: %q is not an Ethernet address", config.MAC)
	}
	if _, err := netip.ParseAddrPort(config.Broadcast); err != nil {
		return nil, fmt.Errorf("wake_on_lan: broadcast must be an address and port, as in 192.0.2.255:9, but is %q", config.Broadcast)
	}
	return &waker{config, mac, timeout}, nil
}

func (w *waker) address() string { return w.mac.String() }

func (w *waker) On(ctx context.Context) error {
	packet := append(bytes.Repeat([]byte{0xff}, 6), bytes.Repeat(w.mac, 16)...)
	for range wakePackets {
		connection, err := new(net.Dialer).DialContext(ctx, "udp", w.Broadcast)
		if err != nil {
			return err
		}
		_, err = connection.Write(packet)
		if err := errors.Join(err, connection.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (w *waker) Off(ctx context.Context) error {
	if len(w.OffCommand) == 0 {
		return fmt.Errorf("%w: wake-on-LAN needs an off_command to switch a host off", errors.ErrUnsupported)
	}
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	command := exec.CommandContext(ctx, w.OffCommand[0], w.OffCommand[1:]...)
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	if err != nil && command.Process != nil {
		// A host that goes down cuts off the very connection that asked it to.
		return fmt.Errorf("%w: %s: %w: %s", driver.ErrUnknown, w.OffCommand[0], err, bytes.TrimSpace(output))
	}
	return err
}

func (w *waker) Fence(context.Context) error {
	return fmt.Errorf("%w: only a BMC can fence a host", errors.ErrUnsupported)
}

func (w *waker) IsOn(context.Context) (bool, error) {
	return false, fmt.Errorf("%w: only a BMC can tell whether a host is on", errors.ErrUnsupported)
}
