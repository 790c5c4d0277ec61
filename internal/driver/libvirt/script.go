package libvirt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// These scripts run a task's command inside its guest, and report its exit
// status, which libvirt does not, and the kernel's count of out-of-memory kills.
// A container's adds its cgroup's highest and last charge of memory.
const (
	vmScript = `#!/bin/sh
%s </dev/null >/dev/ttyS0 2>&1
status=$?
sync
echo "$status $(grep '^oom_kill ' /proc/vmstat)" >/dev/ttyS1
poweroff -f
`
	containerScript = `export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
trap 'kill $!; wait $!; exit' TERM
%s </dev/null >/` + controlDir + `/` + outputFile + ` 2>&1 &
wait $!
status=$?
version1=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/memory
version2=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/memory
{
	echo "$status $(grep -hs '^oom_kill ' "$version1.oom_control" "$version2.events")"
	cat "$version1.max_usage_in_bytes" "$version1.usage_in_bytes" "$version2.peak" "$version2.current" 2>/dev/null
} >/` + controlDir + `/` + statusFile + `
`
)

// script fills one of the scripts with the request's command, which stays text whatever it holds.
func script(template string, request *cluster.Request) []byte {
	words := []string{"env", "--"}
	for _, name := range slices.Sorted(maps.Keys(request.Env)) {
		words = append(words, quote(name+"="+request.Env[name]))
	}
	// env would take a program with = in its name for a variable.
	words = append(words, "sh", "-c", quote(`exec "$@"`), "sh")
	for _, argument := range request.Command {
		words = append(words, quote(argument))
	}
	command := fmt.Sprintf("(cd -- %s && exec %s)", quote(cmp.Or(request.Workdir, "/")), strings.Join(words, " "))
	return fmt.Appendf(nil, template, command)
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// parseStatus reads what the script of a guest of that size reported. It is nil if the script did not get that far.
func parseStatus(report []byte, memoryBytes float64) *driver.End {
	result, charges, _ := strings.Cut(string(report), "\n")
	end, kills := &driver.End{}, 0
	if fields, _ := fmt.Sscanf(result, "%d oom_kill %d", &end.Status, &kills); fields == 0 {
		return nil
	}
	// Page cache stays after the command, so what has gone is a peak of need, even one that fell between two readings.
	var highest, last uint64
	if _, err := fmt.Sscan(charges, &highest, &last); err == nil && highest > last {
		end.Used.PeakMemoryBytes = cluster.Known(min(float64(highest-last), memoryBytes))
	}
	switch {
	case end.Status == 0:
		end.Outcome = cluster.OutcomeSucceeded
	case kills > 0:
		end.Outcome, end.Detail = cluster.OutcomeOutOfMemory, "its guest ran out of memory"
	default:
		end.Outcome, end.Detail = cluster.OutcomeFailed, fmt.Sprintf("its command ended with status %d", end.Status)
	}
	return end
}
