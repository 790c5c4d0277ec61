package cli

import (
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/agent"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/driver"
	"github.com/snugvm/snug/internal/driver/power"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/monitor"
	"github.com/snugvm/snug/internal/placer"
	"github.com/snugvm/snug/internal/predict"
	"github.com/snugvm/snug/internal/store/performance"
)

// config is the daemons' configuration file. Each reads its own section; see docs/configuration.md.
type config struct {
	NATS      natsSection    `json:"nats"`
	SpeaksFor bus.Speakers   `json:"speaks_for"`
	Placer    placerSection  `json:"placer"`
	Agent     agentSection   `json:"agent"`
	Monitor   monitorSection `json:"monitor"`

	// file is where the above were read from, and dir the data directory.
	file, dir string
	// role is that of a separate daemon.
	role string
	// extraDrivers run beside those of the file; with remoteOnly, only their hosts count.
	extraDrivers []driver.Driver
	remoteOnly   bool
	log          *slog.Logger
	metrics      *prometheus.Registry
}

type placerSection struct {
	Listen     string                  `json:"listen"`
	CertFile   filePath                `json:"cert_file"`
	KeyFile    filePath                `json:"key_file"`
	IssuerFile filePath                `json:"issuer_file"`
	Keep       time.Duration           `json:"keep"`
	Power      map[string]power.Config `json:"power"`
	control.Settings
}

type agentSection struct {
	Schedule    string         `json:"schedule"`
	SampleBytes format.Size    `json:"sample_size"`
	SampleAge   time.Duration  `json:"sample_age"`
	Flavours    []flavour      `json:"flavours"`
	Replicas    int            `json:"replicas"`
	Metrics     metricsSection `json:"metrics"`
}

type flavour struct {
	Name   string      `json:"name"`
	CPU    float64     `json:"cpu"`
	Memory format.Size `json:"memory"`
}

type monitorSection struct {
	Name           string             `json:"name"`
	Type           string             `json:"type"`
	Labels         map[string]string  `json:"labels"`
	Capacity       cluster.Resources  `json:"capacity"`
	Reserve        cluster.Resources  `json:"reserve"`
	Power          cluster.PowerTable `json:"power"`
	SampleInterval time.Duration      `json:"sample_interval"`
	ReportInterval time.Duration      `json:"report_interval"`
	Grace          time.Duration      `json:"grace"`
	SpoolBytes     format.Size        `json:"spool_size"`
	Drivers        driversSection     `json:"drivers"`
	Metrics        metricsSection     `json:"metrics"`
}

func addConfigFlags(command *cobra.Command) {
	command.PersistentFlags().String("data", defaultDataDir(), "keep everything in this private `directory` (or set SNUG_DATA)")
	command.PersistentFlags().String("config", "", "read the daemons' settings from this `file`")
}

func defaultDataDir() string {
	if dir := os.Getenv("SNUG_DATA"); dir != "" {
		return dir
	}
	if os.Geteuid() == 0 {
		return "/var/lib/snug"
	}
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "snug")
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "snug")
}

func dataDir(command *cobra.Command) (string, error) {
	return filepath.Abs(command.Flag("data").Value.String())
}

// loadConfig reads the file that the command names, if any, over the defaults.
func loadConfig(command *cobra.Command, log *slog.Logger) (*config, error) {
	c := &config{Placer: placerSection{Listen: placer.DefaultListen}, log: log, metrics: newRegistry()}
	var err error
	if c.Monitor.Name, err = os.Hostname(); err != nil {
		return nil, err
	}
	if c.dir, err = dataDir(command); err != nil {
		return nil, err
	}
	if c.file = command.Flag("config").Value.String(); c.file != "" {
		err = format.DecodeFile(c.file, c)
	}
	return c, err
}

// filePath is a path in the configuration file, and is relative to that.
type filePath string

func (c *config) resolve(path filePath) string {
	if path == "" || filepath.IsAbs(string(path)) {
		return string(path)
	}
	return filepath.Join(filepath.Dir(c.file), string(path))
}

// read returns the file that a required key names.
func (c *config) read(path filePath, key string) ([]byte, error) {
	if path == "" {
		return nil, fmt.Errorf("%s: %s is missing", c.file, key)
	}
	return os.ReadFile(c.resolve(path))
}

// localUser is the snug user that whoever can read the data directory acts as.
func localUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return "local"
}

func placerDir(data string) string { return filepath.Join(data, "placer") }
func agentDir(data string) string  { return filepath.Join(data, "agent") }

func (c *config) placer() placer.Config {
	section := &c.Placer
	for _, host := range section.Power {
		if host.IPMI != nil {
			host.IPMI.PasswordFile = c.resolve(filePath(host.IPMI.PasswordFile))
		}
	}
	section.Consolidation.Home = []string{c.Monitor.Name}
	return placer.Config{
		Dir: placerDir(c.dir), Listen: section.Listen, CertFile: c.resolve(section.CertFile), KeyFile: c.resolve(section.KeyFile),
		Control: section.Settings, SpeaksFor: c.SpeaksFor, Keep: section.Keep, Power: section.Power,
		LocalUser: localUser(), Log: c.log, Metrics: c.metrics,
	}
}

func (c *config) agent() agent.Config {
	section := &c.Agent
	config := agent.Config{
		Dir: agentDir(c.dir), Schedule: section.Schedule, Replicas: section.Replicas, SpeaksFor: c.SpeaksFor,
		Retention: performance.Retention{MaxBytes: int64(section.SampleBytes), MaxAge: section.SampleAge},
		Log:       c.log, Metrics: c.metrics,
	}
	for _, f := range section.Flavours {
		config.Flavours = append(config.Flavours, predict.Flavour{Name: f.Name, CPU: f.CPU, MemoryBytes: float64(f.Memory)})
	}
	return config
}

func (c *config) monitor() monitor.Config {
	section := &c.Monitor
	return monitor.Config{
		Dir: filepath.Join(c.dir, "monitor"), Type: section.Type, Labels: section.Labels,
		Capacity: section.Capacity, Reserve: section.Reserve, Power: section.Power,
		SampleInterval: section.SampleInterval, ReportInterval: section.ReportInterval,
		Grace: section.Grace, SpoolBytes: int64(section.SpoolBytes), RemoteOnly: c.remoteOnly || section.Drivers.areRemote(), Log: c.log, Metrics: c.metrics,
	}
}
