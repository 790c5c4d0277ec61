package power_test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/guesttest"
	"github.com/snugvm/snug/internal/driver/power"
)

func switchFor(t *testing.T, bmc guesttest.BMC, timeout cluster.Seconds) power.Switch {
	t.Helper()
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte(bmc.Password+"\n"), 0o600))
	host, err := power.New(power.Config{IPMI: &power.IPMI{Address: bmc.Address, User: bmc.User, PasswordFile: file}, Timeout: timeout})
	require.NoError(t, err)
	return host
}

func TestIPMISwitchesARealHost(t *testing.T) {
	machine := guesttest.NewCluster(t, "a").Hosts[0]
	host := switchFor(t, guesttest.StartBMC(t, machine.Machine()), 0)
	for _, action := range []cluster.PowerAction{cluster.PowerOff, cluster.PowerOff, cluster.PowerOn, cluster.PowerOn, cluster.PowerFence} {
		require.NoError(t, power.Do(t.Context(), host, action))
		on, err := host.IsOn(t.Context())
		require.NoError(t, err)
		require.Equal(t, action == cluster.PowerOn, on)
		require.Equal(t, on, machine.IsOn())
	}
}

func TestIPMIBelievesOnlyTheStatus(t *testing.T) {
	var cuts atomic.Int32
	bmc := guesttest.StartBMC(t, guesttest.Machine{IsOn: func() bool { return true }, Cut: func() { cuts.Add(1) }, Shutdown: func() {}})
	host := switchFor(t, bmc, 3)
	require.ErrorIs(t, host.Off(t.Context()), driver.ErrUnknown)
	require.Zero(t, cuts.Load(), "an orderly shutdown never cuts the power")
	require.ErrorIs(t, host.Fence(t.Context()), driver.ErrUnknown)
	require.Positive(t, cuts.Load())

	bmc.Password = "mistyped"
	err := switchFor(t, bmc, 0).Fence(t.Context())
	require.ErrorContains(t, err, "cannot log in")
	require.NotContains(t, err.Error(), bmc.Password)
	require.Equal(t, cluster.ResultFailed, driver.ResultOf(err))
}

func listen(t *testing.T) net.PacketConn {
	t.Helper()
	listener, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	require.NoError(t, listener.SetDeadline(time.Now().Add(time.Minute)))
	return listener
}

func TestASilentBMCIsNoFence(t *testing.T) {
	silent := guesttest.BMC{Address: listen(t).LocalAddr().String(), User: "admin", Password: "secret"}
	require.Equal(t, cluster.ResultFailed, driver.ResultOf(switchFor(t, silent, 0.2).Fence(t.Context())))
}

func TestWakeOnLAN(t *testing.T) {
	listener, flag := listen(t), filepath.Join(t.TempDir(), "off")
	config := &power.WakeOnLAN{MAC: "02:00:5e:10:00:01", Broadcast: listener.LocalAddr().String(), OffCommand: []string{"mkdir", flag}}
	host, err := power.New(power.Config{WakeOnLAN: config})
	require.NoError(t, err)

	require.NoError(t, host.On(t.Context()))
	packet := make([]byte, 1000)
	size, _, err := listener.ReadFrom(packet)
	require.NoError(t, err)
	require.Equal(t, strings.Repeat("\xff", 6)+strings.Repeat("\x02\x00\x5e\x10\x00\x01", 16), string(packet[:size]))

	require.NoError(t, host.Off(t.Context()))
	require.DirExists(t, flag)
	require.ErrorIs(t, host.Off(t.Context()), driver.ErrUnknown, "the command fails")
	require.ErrorIs(t, host.Fence(t.Context()), errors.ErrUnsupported)
}

func TestBadConfigurations(t *testing.T) {
	for cause, config := range map[string]power.Config{
		"either ipmi or":   {},
		"host:port":        {IPMI: &power.IPMI{Address: "127.0.0.1:x"}},
		"password_file":    {IPMI: &power.IPMI{Address: "127.0.0.1", User: "admin"}},
		"17 or 3":          {IPMI: &power.IPMI{Address: "127.0.0.1", User: "admin", PasswordFile: "p", CipherSuite: 1}},
		"no such file":     {IPMI: &power.IPMI{Address: "127.0.0.1", User: "admin", PasswordFile: filepath.Join(t.TempDir(), "p")}},
		"Ethernet address": {WakeOnLAN: &power.WakeOnLAN{MAC: "02:00"}},
		"broadcast":        {WakeOnLAN: &power.WakeOnLAN{MAC: "02:00:5e:10:00:01"}},
	} {
		_, err := power.New(config)
		require.ErrorContains(t, err, cause)
	}
}

func TestTwoHostsCannotShareASwitch(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("secret"), 0o600))
	at := func(address string) power.Config {
		return power.Config{IPMI: &power.IPMI{Address: address, User: "snug", PasswordFile: file}}
	}
	_, err := power.NewAll(map[string]power.Config{"a": at("bmc.invalid"), "b": at("BMC.invalid:623")})
	require.ErrorContains(t, err, "a and b have the same power switch")
	switches, err := power.NewAll(map[string]power.Config{"a": at("bmc.invalid"), "b": at("bmc.invalid:624")})
	require.NoError(t, err)
	require.Len(t, switches, 2)
}
