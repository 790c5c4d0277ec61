package libvirt

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/stretchr/testify/require"
	"libvirt.org/go/libvirtxml"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
)

func runningGuest(t *testing.T, body string) *guest {
	t.Helper()
	g := &guest{state: virt.DomainRunning}
	require.NoError(t, g.definition.Unmarshal(`<domain type="kvm">`+body+`</domain>`))
	return g
}

func TestWhatPinsAGuest(t *testing.T) {
	for devices, reason := range map[string]string{
		`<disk type="file"><source file="/nfs/a"/><backingStore/></disk><disk type="file" device="cdrom"/>`:                     "",
		`<disk type="network"><source protocol="rbd" name="pool/a"/></disk>`:                                                    "",
		`<disk type="file"><source file="/nfs2/a"/></disk>`:                                                                     "uses /nfs2/a, which is on local storage",
		`<disk type="block"><source dev="/dev/sdb"/></disk>`:                                                                    "uses /dev/sdb, which is on local storage",
		`<disk type="file"><source file="/nfs/a"/><backingStore type="file"><source file="/base"/></backingStore></disk>`:       "uses /base, which is on local storage",
		`<hostdev mode="subsystem" type="pci"><source><address domain="0" bus="1" slot="0" function="0"/></source></hostdev>`:   "has a passthrough device",
		`<interface type="hostdev"><source><address type="pci" domain="0" bus="1" slot="0" function="0"/></source></interface>`: "has a passthrough device",
		`<filesystem type="mount"><source dir="/home"/></filesystem>`:                                                           "shares a directory with its host",
	} {
		require.Equal(t, reason, pinnedBecause(runningGuest(t, "<devices>"+devices+"</devices>"), []string{"/nfs/"}), devices)
	}
	g := runningGuest(t, "<devices/>")
	g.snapshots = 1
	require.Equal(t, "has snapshots", pinnedBecause(g, nil))
}

func TestAGuestNeedsTheCPUFeaturesThatItUses(t *testing.T) {
	host := &hostFacts{cpu: &libvirtxml.CapsHostCPU{Arch: "x86_64"}, cpuFeatures: []string{"cpu:aes", "cpu:avx2", "cpu:sse2", "cpu:vmx"}}
	old, err := (&libvirtxml.CapsHostCPU{Arch: "x86_64", Model: "Old"}).Marshal()
	require.NoError(t, err)
	d := &Driver{}
	d.cpus.Store(old, []string{"cpu:sse2", "cpu:vmx", "cpu:x2apic"})
	for cpu, needs := range map[string][]string{
		`<cpu mode="host-passthrough"/>`: {"cpu:aes", "cpu:avx2", "cpu:sse2", "cpu:vmx", "kvm"},
		`<cpu mode="custom"><model>Old</model><feature policy="require" name="aes"/><feature policy="disable" name="vmx"/></cpu>`: {"cpu:aes", "cpu:sse2", "kvm"},
	} {
		require.Equal(t, needs, d.needs(runningGuest(t, cpu+"<devices/>"), host))
	}
}

func TestOnlyTheGuestThatWasMarkedIsSnugs(t *testing.T) {
	config := Config{}.withDefaults()
	rapid.Check(t, func(t *rapid.T) {
		order := cluster.Start{Attempt: cluster.Attempt{Task: "a", Number: 1}, User: strings.ReplaceAll(rapid.String().Draw(t, "user"), "\uffff", "")}
		order.User = strings.ReplaceAll(order.User, "\ufffe", "")
		owner := &mark{Version: markVersion, UUID: "1", Dir: "/guests/snug-a-1", Start: order}
		text, err := config.define(order, Image{Disk: "/base"}, owner)
		require.NoError(t, err)
		var definition libvirtxml.Domain
		require.NoError(t, definition.Unmarshal(text))
		require.Equal(t, owner, readMark(&definition))

		clone, renamed := definition, definition
		clone.UUID, renamed.Name = "2", "snug-a-2"
		require.Nil(t, readMark(&clone))
		require.Nil(t, readMark(&renamed))
	})
}

func TestMemoryThatIsNotReportedIsUnknown(t *testing.T) {
	now := time.Unix(10_000, 0)
	full := counters{"balloon.current": 1000, "balloon.usable": 900, "balloon.rss": 1100, "balloon.last-update": 9_999}
	reading := full.reading(2, now)
	need, _ := reading.Levels.Get(cluster.MetricMemory)
	require.Equal(t, 100.0*kibibyte, need)

	require.Zero(t, counters{}.reading(2, now))
	for _, reading := range []cluster.Values{full.reading(0, now).Levels, full.reading(2, now.Add(time.Hour)).Levels} {
		_, known := reading.Get(cluster.MetricMemory)
		require.False(t, known)
	}
}

func TestACommandStaysText(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("a '\"\\$`;\n%*=-(é")), 0, 12, -1)
	rapid.Check(t, func(t *rapid.T) {
		argument, value := text.Draw(t, "argument"), text.Draw(t, "value")
		request := &cluster.Request{Command: []string{"sh", "-c", `printf '%s|%s' "$1" "$V"`, "sh", argument}, Env: map[string]string{"V": value}}
		output, err := exec.Command("sh", "-c", string(script("%s", request))).Output()
		require.NoError(t, err)
		require.Equal(t, argument+"|"+value, string(output))
	})
}

func FuzzParseStatus(f *testing.F) {
	f.Add("137 oom_kill 1\r\n")
	f.Add("0 \n")
	f.Add("0 oom_kill 0\n99999999999\n4096\n")
	f.Fuzz(func(t *testing.T, report string) {
		if end := parseStatus([]byte(report), mebibyte); end != nil {
			require.Equal(t, end.Status == 0, end.Outcome == cluster.OutcomeSucceeded)
			require.LessOrEqual(t, end.Used.PeakMemoryBytes.Or(0), 1.0*mebibyte)
		}
	})
}

func TestAContainersOutputCannotLeadToTheHost(t *testing.T) {
	g := &guest{mark: &mark{Dir: t.TempDir()}, definition: libvirtxml.Domain{Type: "lxc"}}
	outside, control := filepath.Join(g.mark.Dir, "outside"), filepath.Join(g.mark.Dir, rootDir, controlDir)
	require.NoError(t, os.WriteFile(outside, []byte("the host's"), 0o600))
	require.NoError(t, os.MkdirAll(control, 0o700))
	require.NoError(t, os.Symlink(outside, filepath.Join(control, outputFile)))
	_, err := g.readFile(outputFile, 0, 100)
	require.Error(t, err)
}

func TestBadConfigurations(t *testing.T) {
	for cause, config := range map[string]Config{
		"must look like":    {URI: "xen:///system"},
		"is remote":         {URI: "qemu+ssh://host.invalid/system"},
		"must be a qemu+":   {Address: "qemu+ext:///system"},
		"only the options":  {Address: "qemu+ssh://host.invalid/system?command=true"},
		"a disk or a root":  {Images: map[string]Image{"empty": {}}},
		"must be absolute":  {Images: map[string]Image{"near": {Disk: "base.qcow2"}}},
		"not both":          {Bridge: "br0", Network: "default"},
		"headroom must be ": {Headroom: 0.5},
	} {
		_, err := New(config)
		require.ErrorContains(t, err, cause)
	}
}

func TestAHostThatServesStorageSaysSo(t *testing.T) {
	for path, duty := range map[string]string{
		"var/lib/nfs/etab":                "serves NFS",
		"var/lib/ceph/osd/ceph-3/fsid":    "serves Ceph storage",
		"var/lib/ceph/0a1b/osd.3/fsid":    "serves Ceph storage",
		"var/lib/ceph/bootstrap-osd/keys": "",
	} {
		root := fstest.MapFS{"var/lib/nfs/etab": {}}
		root[path] = &fstest.MapFile{Data: []byte("/srv\n")}
		require.Equal(t, duty, storageDuty(root), path)
	}
}

func TestOnlyAPredictedDiskHasAFloor(t *testing.T) {
	order := &cluster.Start{Spec: cluster.Spec{DiskBytes: 16 * mebibyte}}
	require.Equal(t, float64(8<<30), Image{}.freeDisk(order))
	order.Request.Resources = cluster.Resources{cluster.Disk: 16 * mebibyte}
	require.Equal(t, 16.0*mebibyte, Image{}.freeDisk(order))
}

func TestAResumeThatWasCutOffDoesNotCostTheDisk(t *testing.T) {
	guests := t.TempDir()
	for _, name := range []string{"snug-a-1", "snug-a-2", "snug-a-3"} {
		require.NoError(t, os.Mkdir(filepath.Join(guests, name), 0o700))
	}
	dir, lost := filepath.Join(guests, "snug-a-3"), cluster.Attempt{Task: "a", Number: 2}
	_, err := takeOverDisk(t.Context(), dir, lost)
	require.ErrorContains(t, err, "is not in")
	require.NoError(t, os.WriteFile(filepath.Join(guests, "snug-a-1", diskFile), nil, 0o600))
	_, err = takeOverDisk(t.Context(), dir, lost)
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(dir, diskFile))
}

func TestAVMKeepsItsMACAddressInEveryAttempt(t *testing.T) {
	address := func(attempt cluster.Attempt) string {
		text, err := (&Config{Bridge: "br0"}).define(cluster.Start{Attempt: attempt}, Image{Disk: "/base"}, &mark{})
		require.NoError(t, err)
		var definition libvirtxml.Domain
		require.NoError(t, definition.Unmarshal(text))
		return definition.Devices.Interfaces[0].MAC.Address
	}
	first := address(cluster.Attempt{Task: "a", Number: 1})
	require.Equal(t, first, address(cluster.Attempt{Task: "a", Number: 2}))
	require.NotEqual(t, first, address(cluster.Attempt{Task: "b", Number: 1}))
}
