package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/snugvm/snug/internal/format/clusterfile"
	"github.com/snugvm/snug/internal/plan"
)

// planPrinter writes a plan for people.
type planPrinter struct {
	w    io.Writer
	file *clusterfile.File
	planAnswer
	all bool
}

func (p planPrinter) print() {
	p.printHosts()
	p.printMoves()
	p.printStarts()
	p.printFaults()
	p.printFigures()
	p.printVerdict()
}

// printSome renders a table with the rows of the first entries, or with --all of every one.
func printSome[Entry any](p planPrinter, entries []Entry, rows func(Entry) []table.Row, header ...any) {
	const mostEntries = 40
	if len(entries) == 0 {
		return
	}
	shown, writer := entries, newTable(p.w, header...)
	if !p.all {
		shown = entries[:min(len(entries), mostEntries)]
	}
	for _, entry := range shown {
		writer.AppendRows(rows(entry))
	}
	if writer.Render(); len(shown) < len(entries) {
		fmt.Fprintf(p.w, "and %s more, which --all shows\n", humanize.Comma(int64(len(entries)-len(shown))))
	}
	fmt.Fprintln(p.w)
}

func (p planPrinter) printHosts() {
	printSome(p, p.Hosts, func(host plan.HostChange) (rows []table.Row) {
		name, vms, why := host.Name, fmt.Sprint(host.Before.VMs, " → ", host.After.VMs), cmp.Or(host.KeptOn, "(emptied)")
		for _, dimension := range host.Usable.Dimensions() {
			if usable := host.Usable[dimension]; usable > 0 || host.Before.Load[dimension] > 0 {
				rows = append(rows, table.Row{
					name, vms, p.file.FormatAmount(dimension, usable) + " " + dimension,
					loadBar(host.Before.Load[dimension] / usable), loadBar(host.After.Load[dimension] / usable), why,
				})
				name, vms, why = "", "", ""
			}
		}
		return rows
	}, "host", "VMs", "usable", "before", "after", "on because")
}

func loadBar(share float64) string {
	const width = 10
	if !(share > 0) {
		share = 0
	}
	if math.IsInf(share, 1) {
		return strings.Repeat("█", width) + " over"
	}
	filled := int(math.Round(min(share, 1) * width))
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("·", width-filled), 100*share)
}

func oneRow(row table.Row) []table.Row { return []table.Row{row} }

func (p planPrinter) printMoves() {
	var rows []table.Row
	for wave, moves := range p.Steps {
		for _, move := range moves {
			rows = append(rows, table.Row{wave + 1, move.VM, move.From, move.To, move.Reason})
		}
	}
	printSome(p, rows, oneRow, "wave", "move", "from", "to", "why")
}

func (p planPrinter) printStarts() {
	var rows []table.Row
	for _, vm := range p.file.Cluster.VMs {
		if host, placed := p.Placement[vm.Name]; vm.Host == "" && placed {
			rows = append(rows, table.Row{vm.Name, host})
		}
	}
	printSome(p, rows, oneRow, "then start", "on")
}

func (p planPrinter) printFaults() {
	printSome(p, p.Unplaced, func(vm plan.Unplaced) []table.Row {
		return oneRow(table.Row{vm.VM, strings.Join(vm.Reasons, "\n")})
	}, "left out", "why")
	printSome(p, p.Unmet, func(fault string) []table.Row { return oneRow(table.Row{fault}) }, "not mended")
}

func (p planPrinter) printFigures() {
	rows := newTable(p.w, "", "before", "after", "weight")
	rows.AppendRow(table.Row{"hosts on", planNumber(float64(p.Before.Hosts)), planNumber(float64(p.After.Hosts))})
	for _, term := range []struct {
		name                  string
		before, after, weight float64
	}{
		{"cost", p.Before.Cost, p.After.Cost, p.Weights.Cost},
		{"watts", p.Before.Watts, p.After.Watts, p.Weights.Watts},
		{"imbalance", p.Before.Balance, p.After.Balance, p.Weights.Balance},
		{"moves", 0, float64(p.After.Moves), p.Weights.Moves},
	} {
		if term.weight != 0 || term.after != 0 && (term.name == "watts" || term.name == "moves") {
			rows.AppendRow(table.Row{term.name, planNumber(term.before), planNumber(term.after), humanize.Ftoa(term.weight)})
		}
	}
	rows.AppendRow(table.Row{"objective", planNumber(p.Before.Objective), planNumber(p.After.Objective)})
	rows.Render()
	plans := "plan for these VMs"
	if p.Mode != plan.Replan {
		plans += " in mode " + string(p.Mode)
	}
	switch {
	case len(p.Unmet) > 0:
	case p.Gap == 0:
		fmt.Fprintf(p.w, "\nNo %s has a lower objective.\n", plans)
	default:
		fmt.Fprintf(p.w, "\nNo %s gets below %s, so this one is at most %.2f%% from the best.\n", plans, planNumber(p.LowerBound), 100*p.Gap)
	}
}

func (p planPrinter) printVerdict() {
	switch verdict := p.Verdict; {
	case verdict == nil:
	case verdict.Accepted && verdict.WattsAfter > 0:
		fmt.Fprintf(p.w, "Played against the VMs' usage, it overloads no host, and %s W become %s W.\n", planNumber(verdict.WattsBefore), planNumber(verdict.WattsAfter))
	case verdict.Accepted:
		fmt.Fprintln(p.w, "Played against the VMs' usage, it overloads no host.")
	default:
		fmt.Fprintf(p.w, "Played against the VMs' usage, it is unsafe: %s.\n", verdict.Reason)
		if others := len(verdict.Overloads) - 1; others > 0 {
			fmt.Fprintf(p.w, "It would overload %s.\n", english.Plural(others, "other host", ""))
		}
	}
}

func planNumber(value float64) string { return humanize.Commaf(math.Round(100*value) / 100) }
