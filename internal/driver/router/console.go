package router

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// Limits on one console command.
const (
	maxInputBytes  = 64 << 10
	maxOutputBytes = 512 << 10
	commandTimeout = 10 * time.Second
)

// cappedText keeps the start of what is written to it.
type cappedText []byte

func (c *cappedText) Write(text []byte) (int, error) {
	*c = append(*c, text[:min(len(text), maxOutputBytes-len(*c))]...)
	return len(text), nil
}

// Command implements [driver.Console]. A console is a router's vtysh, and the
// lines of one input share a session. What vtysh refuses is output, not an error.
func (d *Driver) Command(ctx context.Context, attempt cluster.Attempt, console, input string) (string, error) {
	l, err := d.open(attempt)
	if err != nil {
		return "", err
	}
	var names []string
	for _, router := range l.routers() {
		names = append(names, router.Name)
	}
	if !slices.Contains(names, console) {
		return "", fmt.Errorf("the lab has no router %q; it has: %s", console, strings.Join(names, ", "))
	}
	if len(input) > maxInputBytes || strings.ContainsRune(input, 0) {
		return "", fmt.Errorf("a console takes up to %d KiB of text at once", maxInputBytes>>10)
	}
	limited, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	program, arguments := commandFor(input)
	output, err := l.sandbox(console).run(limited, program, arguments...)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil && limited.Err() != nil:
		return fmt.Sprintf("%s%% Stopped after %v\n", output, commandTimeout), nil
	case err != nil && !errors.As(err, new(*exec.ExitError)):
		return "", fmt.Errorf("%s: %w", console, err)
	case len(output) == maxOutputBytes:
		return fmt.Sprintf("%s\n%% Cut off after %d KiB\n", output, maxOutputBytes>>10), nil
	}
	return output, nil
}

// commandFor gives a lone ping a count, since vtysh's goes on until it is interrupted.
func commandFor(input string) (program string, arguments []string) {
	if words := strings.Fields(input); len(words) == 2 && words[0] == "ping" {
		if address, err := netip.ParseAddr(words[1]); err == nil {
			return ping, []string{"-n", "-c", "3", "-i", "0.2", "-W", "1", address.String()}
		}
	}
	return vtysh, []string{"--command=" + strings.ReplaceAll(input, "\r", "")}
}
