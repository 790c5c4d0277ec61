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
version1=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/memory.oom_control
version2=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/memory.events
echo "$status $(grep -hs '^oom_kill ' "$version1" "$version2")" >/` + controlDir + `/` + statusFile + `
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

// parseStatus reads what a script reported. It is nil if the script did not get that far.
func parseStatus(report []byte) *driver.End {
	var status, kills int
	if fields, _ := fmt.Sscanf(string(report), "%d oom_kill %d", &status, &kills); fields == 0 {
		return nil
	}
	switch {
	case status == 0:
		return &driver.End{Outcome: cluster.OutcomeSucceeded}
	case kills > 0:
		return &driver.End{Outcome: cluster.OutcomeOutOfMemory, Status: status, Detail: "its guest ran out of memory"}
	}
	return &driver.End{Outcome: cluster.OutcomeFailed, Status: status, Detail: fmt.Sprintf("its command ended with status %d", status)}
}
