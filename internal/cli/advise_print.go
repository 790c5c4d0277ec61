package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/snugvm/snug/internal/advise"
	"github.com/snugvm/snug/internal/cluster"
)

// advicePrinter writes a report for people. What matters most comes last, where a terminal leaves it.
type advicePrinter struct {
	planPrinter
	report *advise.Report
}

func (p advicePrinter) print() {
	starved, oversized := p.printSizes(advise.Starved), p.printSizes(advise.Oversized)
	p.printLosses()
	p.printMoves()
	p.printFaults()
	p.printHosts()
	fmt.Fprintf(p.w, "Of %s on %s, %d starved and %d oversized.\n",
		english.Plural(len(p.report.VMs), "VM", ""), english.Plural(len(p.report.Hosts), "host", ""), starved, oversized)
	p.printSurvival()
	p.printSaving()
	for _, note := range p.report.Notes {
		fmt.Fprintln(p.w, "Note:", note)
	}
}

// printSizes lists the VMs with a finding, those furthest from their size first, and returns their number.
func (p advicePrinter) printSizes(finding advise.Finding) int {
	type entry struct {
		rows     []table.Row
		distance float64
	}
	var entries []entry
	for _, vm := range p.report.VMs {
		var e entry
		for _, change := range vm.Changes {
			if change.Finding == finding {
				e.distance += math.Abs(math.Log(change.Suggested / change.Size))
				e.rows = append(e.rows, table.Row{vm.Name, vm.Host, change.Dimension,
					p.file.FormatAmount(change.Dimension, change.Size), p.file.FormatAmount(change.Dimension, change.Suggested), change.Reason})
			}
		}
		if e.rows != nil {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(b.distance, a.distance) })
	printSome(p.planPrinter, entries, func(e entry) []table.Row { return e.rows }, string(finding), "host", "in", "has", "suggested", "why")
	return len(entries)
}

func (p advicePrinter) printLosses() {
	some := func(names []string) string {
		const most = 3
		if p.all || len(names) <= most {
			return strings.Join(names, ", ")
		}
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	printSome(p.planPrinter, p.report.Survival.Losses, func(loss advise.Loss) []table.Row {
		quorum := "holds"
		if loss.BreaksQuorum {
			quorum = "is lost"
		}
		return oneRow(table.Row{loss.Host, quorum, cmp.Or(some(loss.NoRoom), "none"), cmp.Or(some(loss.Tied), "none")})
	}, "if lost", "quorum", "VMs without room", "VMs that boot only there")
}

func (p advicePrinter) printHosts() {
	printSome(p.planPrinter, p.report.Hosts, func(host advise.Host) []table.Row {
		if host.WattsFrom == "" {
			return oneRow(table.Row{host.Name, unknown, unknown, unknown, unknown, "it does not answer"})
		}
		loads := func(dimension string) string {
			percent := 100 / host.Capacity[dimension]
			return fmt.Sprintf("%3.0f%% → %3.0f%%", percent*host.Before.Load[dimension], percent*host.After.Load[dimension])
		}
		return oneRow(table.Row{host.Name, fmt.Sprint(host.Before.VMs, " → ", host.After.VMs), loads(cluster.CPU), loads(cluster.Memory),
			fmt.Sprintf("%.0f %s", host.IdleWatts, host.WattsFrom), cmp.Or(host.OnBecause, "(could sleep)")})
	}, "host", "VMs", "busy cpu", "memory", "idle watts", "on because")
}

func (p advicePrinter) printSurvival() {
	tied := 0
	for _, loss := range p.report.Survival.Losses {
		tied += len(loss.Tied)
	}
	switch {
	case !p.report.Survival.Survives:
		fmt.Fprintln(p.w, "The cluster would NOT survive the loss of some of its hosts: see the table \"if lost\".")
	case tied > 0:
		fmt.Fprintf(p.w, "The cluster survives the loss of any one host, but for %s that no other host can boot.\n", english.Plural(tied, "VM", ""))
	default:
		fmt.Fprintln(p.w, "The cluster survives the loss of any one host.")
	}
}

func (p advicePrinter) printSaving() {
	saving, moves := p.report.Saving, english.Plural(p.After.Moves, "move", "")
	switch {
	case !p.Verdict.Accepted:
		fmt.Fprintf(p.w, "Played against the history, the plan of %s is unsafe: %s.\n", moves, p.Verdict.Reason)
	case p.After.Moves > 0:
		fmt.Fprintf(p.w, "Played against the history, the plan of %s overloads no host.\n", moves)
	}
	if len(saving.Hosts) == 0 {
		fmt.Fprintln(p.w, "No host could sleep, so no saving is claimed.")
		return
	}
	fmt.Fprintf(p.w, "If you allowed it, %s could sleep and save %.0f W (%s): %s kWh a year, or %s at %s a kWh.\n",
		english.Plural(len(saving.Hosts), "host", ""), math.Floor(saving.Watts), saving.WattsFrom,
		humanize.Comma(int64(saving.KWhPerYear)), humanize.Comma(int64(saving.MoneyPerYear)), humanize.Ftoa(saving.PricePerKWh))
}
