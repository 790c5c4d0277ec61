package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/snugvm/snug/internal/cluster"
)

// Config sets up a [Monitor]. Only Dir is required.
type Config struct {
	// Dir holds the ledger of attempts and the samples that wait to be sent.
	Dir     string
	Log     *slog.Logger
	Metrics prometheus.Registerer

	// Host is the name of the monitor's own host. The default is the monitor's name.
	Host string
	// Type is the host's type. The default is named after its processor.
	Type   string
	Labels map[string]string
	// Capacity and Reserve replace what is measured, in the dimensions that they name.
	Capacity, Reserve cluster.Resources
	Power             cluster.PowerTable
	// RemoteOnly leaves the monitor's own host out of the cluster, so that it only speaks for its drivers' hosts.
	RemoteOnly bool

	// ReportInterval is the time between the placer's reports, and SampleInterval between the agent's samples.
	ReportInterval, SampleInterval time.Duration
	// Grace is how long an attempt's output and disks are kept after its end.
	Grace time.Duration
	// SpoolBytes bounds the samples that wait on disk. The oldest are dropped first.
	SpoolBytes int64
}

func (c Config) withDefaults(name string) Config {
	c.Log = cmp.Or(c.Log, slog.Default())
	c.Host = cmp.Or(c.Host, name)
	c.SampleInterval = cmp.Or(c.SampleInterval, 10*time.Second)
	c.ReportInterval = min(cmp.Or(c.ReportInterval, 5*time.Second), c.SampleInterval)
	c.Grace = cmp.Or(c.Grace, 24*time.Hour)
	c.SpoolBytes = cmp.Or(c.SpoolBytes, 64<<20)
	return c
}

func (c Config) validate() error {
	isBad := func(amount float64) bool { return !(amount >= 0) || math.IsInf(amount, 0) }
	if err := cluster.ValidateName(c.Host); err != nil {
		return fmt.Errorf("the host's name %w", err)
	}
	if err := cluster.ValidateName(c.Type); c.Type != "" && err != nil {
		return fmt.Errorf("the host's type %w", err)
	}
	for _, amounts := range []cluster.Resources{c.Capacity, c.Reserve} {
		for dimension, amount := range amounts {
			if isBad(amount) {
				return fmt.Errorf("the host's %s must be finite and not negative, but is %v", dimension, amount)
			}
		}
	}
	switch {
	case c.Dir == "":
		return errors.New("a monitor needs a directory")
	case slices.ContainsFunc(c.Power, isBad):
		return fmt.Errorf("the host's watts must be finite and not negative, but are %v", c.Power)
	case c.ReportInterval < 10*time.Millisecond:
		return fmt.Errorf("an interval must be at least 10ms, but is %v", c.ReportInterval)
	case c.Grace < 0 || c.SpoolBytes < 0:
		return errors.New("the grace period and the spool's size must not be negative")
	}
	return nil
}
