package power

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/snugvm/snug/internal/driver"
)

const (
	ipmiPort         = "623"
	maxPasswordBytes = 20
	replyTimeout     = 2 * time.Second
	statusInterval   = time.Second
)

// IPMI is a BMC that speaks IPMI 2.0 over the network.
type IPMI struct {
	// Address is a host, or host:port.
	Address string `json:"address"`
	// User needs the operator privilege.
	User string `json:"user"`
	// PasswordFile holds the password, which so stays out of the configuration. It is read for each action.
	PasswordFile string `json:"password_file"`
	// CipherSuite is 17 or 3; by default both are tried in that order. The weaker suites are never used.
	CipherSuite int `json:"cipher_suite,omitempty"`
}

type bmc struct {
	IPMI
	host    string
	port    int
	suites  []types.CipherSuiteID
	timeout time.Duration
}

func newBMC(config IPMI, timeout time.Duration) (addressed, error) {
	host, port, err := net.SplitHostPort(config.Address)
	if err != nil {
		host, port = strings.Trim(config.Address, "[]"), ipmiPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || host == "" {
		return nil, fmt.Errorf("ipmi: the address %q must be a host or host:port", config.Address)
	}
	if config.User == "" || config.PasswordFile == "" {
		return nil, errors.New("ipmi needs a user and a password_file")
	}
	suites, known := map[int][]types.CipherSuiteID{0: {17, 3}, 3: {3}, 17: {17}}[config.CipherSuite]
	if !known {
		return nil, fmt.Errorf("ipmi: the cipher suite is 17 or 3, not %d", config.CipherSuite)
	}
	b := &bmc{IPMI: config, host: host, port: int(number), suites: suites, timeout: timeout}
	if _, err := b.password(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *bmc) address() string {
	return net.JoinHostPort(strings.ToLower(b.host), strconv.Itoa(b.port))
}

func (b *bmc) password() (string, error) {
	content, err := os.ReadFile(b.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("ipmi: %w", err)
	}
	password := strings.TrimRight(string(content), "\r\n")
	if password == "" || len(password) > maxPasswordBytes {
		return "", fmt.Errorf("ipmi: %s must hold a password of 1 to %d bytes", b.PasswordFile, maxPasswordBytes)
	}
	return password, nil
}

// session logs in for one piece of work. BMCs have few sessions, and drop idle ones.
func (b *bmc) session(ctx context.Context, work func(*client.Client) error) error {
	password, err := b.password()
	if err != nil {
		return err
	}
	connection, err := client.NewClient(b.host, b.port, b.User, password)
	if err != nil {
		return fmt.Errorf("the BMC at %s: %w", b.Address, err)
	}
	connection.WithInterface(client.InterfaceLanplus).WithTimeout(replyTimeout).WithRetry(2).
		WithCipherSuiteID(b.suites...).WithMaxPrivilegeLevel(types.PrivilegeLevelOperator)
	defer func() { _ = connection.WithTimeout(replyTimeout / 4).WithRetry(0).Close(context.WithoutCancel(ctx)) }()
	if err := connection.Connect(ctx); err != nil {
		return b.loginError(err)
	}
	if err := work(connection); err != nil {
		return fmt.Errorf("the BMC at %s: %w", b.Address, err)
	}
	return nil
}

// loginError drops the library's text, which can quote hashes of the password.
func (b *bmc) loginError(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("the BMC at %s does not answer: %w", b.Address, network)
	}
	return fmt.Errorf("cannot log in to the BMC at %s as %s: check the address, user, password and cipher suite", b.Address, b.User)
}

func (b *bmc) IsOn(ctx context.Context) (on bool, err error) {
	err = b.session(ctx, func(connection *client.Client) error {
		status, err := connection.GetChassisStatus(ctx)
		on = err == nil && status.PowerIsOn
		return err
	})
	return on, err
}

func (b *bmc) On(ctx context.Context) error {
	return b.switchTo(ctx, true, chassis.ChassisControlPowerUp)
}

func (b *bmc) Off(ctx context.Context) error {
	return b.switchTo(ctx, false, chassis.ChassisControlSoftShutdown)
}

func (b *bmc) Fence(ctx context.Context) error {
	return b.switchTo(ctx, false, chassis.ChassisControlPowerDown)
}

// switchTo looks first, because on some boards the power button turns a host that is off on.
func (b *bmc) switchTo(ctx context.Context, wanted bool, control chassis.ChassisControl) error {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	if on, err := b.IsOn(ctx); err != nil || on == wanted {
		return err
	}
	sent := false
	failure := b.session(ctx, func(connection *client.Client) error {
		sent = true
		_, err := connection.ChassisControl(ctx, control)
		return err
	})
	if !sent {
		return failure
	}
	// Only the status counts: a reply can be lost, and a host can ignore its button.
	for {
		on, err := b.IsOn(ctx)
		if err == nil && on == wanted {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: the BMC at %s does not show the power changed: %w", driver.ErrUnknown, b.Address, cmp.Or(failure, ctx.Err()))
		case <-time.After(statusInterval):
		}
	}
}
