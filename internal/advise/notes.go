package advise

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

func notes(inventory *Inventory, report *Report) []string {
	notes := []string{}
	note := func(n int, thing, format string) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, english.Plural(n, thing, "")))
		}
	}
	note(len(inventory.Partial), "host", "Not every VM could be seen on %s, so there may be less room than is shown.")
	note(count(report.VMs, func(vm VM) bool { return vm.Thin }), "VM",
		"History is too thin for %s: under 6 days. Those are not called oversized, and the plan takes them to be as busy as they could be.")
	note(count(report.VMs, func(vm VM) bool { return !vm.Thin && !vm.PeakMemoryBytes.IsKnown() }), "VM",
		"No memory size is suggested for %s: the hypervisor's figure includes page cache, and so does not show what a guest needs.")
	note(count(report.Hosts, func(host Host) bool { return host.WattsFrom == Assumed }), "host",
		"Watts are assumed, not measured, for %s: they are a low guess from cores and memory.")
	hostsWith, said := map[string][]string{}, []string{}
	for _, host := range inventory.Hosts {
		for _, text := range host.Notes {
			if hostsWith[text] = append(hostsWith[text], host.Name); len(hostsWith[text]) == 1 {
				said = append(said, text)
			}
		}
	}
	for _, text := range said {
		where := english.WordSeries(hostsWith[text], "and")
		if len(hostsWith[text]) > 4 {
			where = english.Plural(len(hostsWith[text]), "host", "")
		}
		notes = append(notes, fmt.Sprintf("On %s: %s.", where, text))
	}
	return notes
}
