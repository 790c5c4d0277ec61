package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const (
	defaultSocket = "/var/run/libvirt/libvirt-sock"
	pollInterval  = 100 * time.Millisecond
)

// session runs work on a new connection to the hypervisor for a kind of guest.
// When ctx ends, so does the session, with the error of the call that was cut off.
func session(ctx context.Context, uri *url.URL, kind cluster.Kind, work func(*virt.Libvirt) error) error {
	if kind == cluster.KindLXC {
		sibling := *uri
		sibling.Scheme = strings.Replace(uri.Scheme, "qemu", "lxc", 1)
		uri = &sibling
	}
	if !isLocal(uri) {
		return remoteSession(ctx, uri, work)
	}
	socket, err := new(net.Dialer).DialContext(ctx, "unix", cmp.Or(uri.Query().Get("socket"), defaultSocket))
	if err != nil {
		return connectError{err}
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	client := virt.NewWithDialer(dialers.NewAlreadyConnected(socket))
	if err := client.ConnectToURI(virt.RemoteURI(uri)); err != nil {
		return connectError{err}
	}
	defer func() { _ = client.Disconnect() }()
	return work(client)
}

// remoteSession cannot interrupt the library's dialers, so it leaves them behind
// when ctx ends. After an error, what work wrote must not be read.
func remoteSession(ctx context.Context, uri *url.URL, work func(*virt.Libvirt) error) error {
	done := make(chan error, 1)
	go func() {
		client, err := virt.ConnectToURI(uri)
		if err != nil {
			done <- connectError{err}
			return
		}
		done <- work(client)
		_ = client.Disconnect()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func isLocal(uri *url.URL) bool {
	_, transport, _ := strings.Cut(uri.Scheme, "+")
	return transport == "unix" || transport == "" && uri.Host == ""
}

// connectError means that nothing was asked of libvirt.
type connectError struct{ error }

func (e connectError) Error() string { return "connecting to libvirt: " + e.error.Error() }
func (e connectError) Unwrap() error { return e.error }

// mayLack reports whether libvirt answered that it cannot run containers, on a host that is not meant to.
func (c *Config) mayLack(kind cluster.Kind, err error) bool {
	return kind == cluster.KindLXC && !c.hasImageOf(kind) && errors.As(err, new(connectError)) && errors.As(err, new(virt.Error))
}

// settled marks the error of a call that changes something as unknown, unless libvirt itself gave it.
func settled(err error) error {
	if err == nil || errors.As(err, new(virt.Error)) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrUnknown, err)
}

// poll repeats check until it is true or fails, or the time is up.
func poll(ctx context.Context, limit time.Duration, check func() (bool, error)) (bool, error) {
	deadline := time.Now().Add(limit)
	for {
		if done, err := check(); done || err != nil || time.Now().After(deadline) {
			return done, err
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
