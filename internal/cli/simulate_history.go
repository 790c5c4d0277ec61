package cli

import (
	"encoding/csv"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/sim"
)

// historyFile is a table that replaces the one before it only once it is complete.
type historyFile struct {
	*renameio.PendingFile
	rows  *csv.Writer
	cells []string
}

// add writes a row. Its writer keeps the first error.
func (h *historyFile) add(values ...any) {
	h.cells = h.cells[:0]
	for _, value := range values {
		cell := ""
		switch value := value.(type) {
		case string:
			cell = format.TextCell(value)
		case int:
			cell = strconv.Itoa(value)
		case bool:
			cell = strconv.FormatBool(value)
		case float64:
			cell = strconv.FormatFloat(value, 'g', 12, 64)
		case cluster.Maybe:
			if number, known := value.Get(); known {
				cell = strconv.FormatFloat(number, 'g', 12, 64)
			}
		}
		h.cells = append(h.cells, cell)
	}
	_ = h.rows.Write(h.cells)
}

// withHistory runs a simulation and, given a directory, writes its histories there as it goes.
func withHistory(directory string, options sim.Options, run func(sim.Options) (*sim.Result, error)) (*sim.Result, error) {
	if directory == "" {
		return run(options)
	}
	if err := os.MkdirAll(directory, 0o777); err != nil {
		return nil, err
	}
	var files []*historyFile
	for _, name := range []string{"hosts.csv", "vms.csv", "tasks.csv", "moves.csv"} {
		file, err := renameio.NewPendingFile(filepath.Join(directory, name), renameio.WithTempDir(directory), renameio.WithPermissions(0o666))
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Cleanup() }()
		files = append(files, &historyFile{PendingFile: file, rows: csv.NewWriter(file)})
	}
	hosts, vms, tasks, moves := files[0], files[1], files[2], files[3]
	hosts.add("time_s", "host", "state", "vms", "cpu", "watts", "overload_s")
	options.Host = func(r sim.HostRow) { hosts.add(r.At, r.Host, r.State, r.VMs, r.CPU, r.Watts, r.OverloadSeconds) }
	vms.add("time_s", "vm", "host", "cpu", "watts")
	options.VM = func(r sim.VMRow) { vms.add(r.At, r.VM, r.Host, r.CPU, r.Watts) }
	result, err := run(options)
	if err != nil {
		return nil, err
	}
	tasks.add("task", "vm", "start_s", "end_s", "finished")
	for _, span := range result.Spans {
		tasks.add(span.Task, span.VM, span.Start, span.End, span.Finished)
	}
	moves.add("start_s", "end_s", "vm", "from", "to", "reason", "failed")
	for _, move := range result.Moves {
		moves.add(move.At, move.Done, move.VM, move.From, move.To, move.Reason, move.Failed)
	}
	for _, file := range files {
		file.rows.Flush()
		err = errors.Join(err, file.rows.Error())
	}
	for _, file := range files {
		if err == nil {
			err = file.CloseAtomicallyReplace()
		}
	}
	return result, err
}
