package trace

import (
	"cmp"
	"io"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// The columns that are read, in the order of bitbrainsColumns.
const (
	timestamp = iota
	cores
	cpuProvisioned
	cpuUsed
	memoryProvisioned
	memoryUsed
)

var bitbrainsColumns = [...]string{
	"timestamp_[ms]", "cpu_cores", "cpu_capacity_provisioned_[mhz]", "cpu_usage_[mhz]",
	"memory_capacity_provisioned_[kb]", "memory_usage_[kb]",
}

type bitbrainsRow [len(bitbrainsColumns)]float64

// readBitbrains gives a VM the largest size that it ever had, and its usage as a share of that.
func readBitbrains(name string, content io.Reader, room int) (VM, error) {
	rows, err := bitbrainsRows(name, content, room)
	var size bitbrainsRow
	for _, row := range rows {
		for i := range size {
			size[i] = max(size[i], row[i])
		}
	}
	if err != nil || size[cores] == 0 || size[cpuProvisioned] == 0 || size[memoryProvisioned] == 0 {
		return VM{}, err
	}
	slices.SortStableFunc(rows, func(a, b bitbrainsRow) int { return cmp.Compare(a[timestamp], b[timestamp]) })
	start := cluster.Seconds(rows[0][timestamp])
	last := intervals(cluster.Seconds(size[timestamp]) - start)
	if last >= float64(room) {
		return VM{}, format.Position{File: name}.Errorf("its timestamps span %.0f days, and %w", last*float64(interval)/86400, errTooManySamples)
	}
	// Of the rows nearest to one sample the last counts, and a row lasts until the next.
	cpu, memory := make([]float64, int(last)+1), make([]float64, int(last)+1)
	row := 0
	for sample := range cpu {
		for row+1 < len(rows) && intervals(cluster.Seconds(rows[row+1][timestamp])-start) <= float64(sample) {
			row++
		}
		cpu[sample] = 100 * rows[row][cpuUsed] / size[cpuProvisioned]
		memory[sample] = 100 * rows[row][memoryUsed] / size[memoryProvisioned]
	}
	return VM{
		Start:     start,
		Demand:    cluster.Resources{cluster.CPU: size[cores], cluster.Memory: 1024 * size[memoryProvisioned]},
		Megahertz: size[cpuProvisioned],
		Usage:     map[string][]float64{cluster.CPU: cpu, cluster.Memory: memory},
	}, nil
}

func bitbrainsRows(name string, content io.Reader, room int) ([]bitbrainsRow, error) {
	table, err := format.NewTable(name, content, bitbrainsColumns[:])
	if err != nil {
		return nil, err
	}
	var columns [len(bitbrainsColumns)]int
	for i, column := range bitbrainsColumns {
		columns[i] = table.Require(column)
	}
	var rows []bitbrainsRow
	for range table.Rows() {
		var row bitbrainsRow
		for i, column := range columns {
			row[i], err = format.ParseIn(format.Plain, table.Numeral(column))
			table.Check(column, err)
		}
		// The published files hold seconds, whatever their header says.
		row[timestamp] = format.EpochSeconds(row[timestamp])
		if rows = append(rows, row); len(rows) > room {
			table.Failf("%w", errTooManySamples)
		}
	}
	return rows, table.Err()
}
