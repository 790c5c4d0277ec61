package runs

import (
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

const paramPrefix = "param."

// measure is a column of numbers in the runs CSV.
type measure struct {
	column string
	parse  func(string) (float64, error)
	of     func(*cluster.Run) *cluster.Maybe
}

var measures = []measure{
	{"runtime_s", parseSeconds, func(r *cluster.Run) *cluster.Maybe { return &r.Used.RuntimeSeconds }},
	{"cpu_seconds", parseSeconds, func(r *cluster.Run) *cluster.Maybe { return &r.Used.CPUSeconds }},
	{"peak_memory_bytes", parseBytes, func(r *cluster.Run) *cluster.Maybe { return &r.Used.PeakMemoryBytes }},
	{"disk_read_bytes", parseBytes, func(r *cluster.Run) *cluster.Maybe { return &r.Used.DiskReadBytes }},
	{"disk_write_bytes", parseBytes, func(r *cluster.Run) *cluster.Maybe { return &r.Used.DiskWriteBytes }},
	{"requested_memory_bytes", parseBytes, func(r *cluster.Run) *cluster.Maybe { return &r.RequestedMemoryBytes }},
	{"peak_cpu", parsePlain, func(r *cluster.Run) *cluster.Maybe { return &r.Used.PeakCPU }},
	{"disk_operations", parsePlain, func(r *cluster.Run) *cluster.Maybe { return &r.Used.DiskOperations }},
	{"network_bytes", parseBytes, func(r *cluster.Run) *cluster.Maybe { return &r.Used.NetworkBytes }},
	{"cache_references", parsePlain, func(r *cluster.Run) *cluster.Maybe { return &r.Used.CacheReferences }},
	{"cpu_wait_seconds", parseSeconds, func(r *cluster.Run) *cluster.Maybe { return &r.Used.CPUWaitSeconds }},
}

// csvColumns lists the columns before the parameters, in the order that they are written.
func csvColumns() []string {
	columns := []string{"category", "image", "host_type"}
	for _, measure := range measures {
		columns = append(columns, measure.column)
	}
	return append(columns, "id", "finished_at", "outcome")
}

var outcomes = []string{
	string(cluster.OutcomeSucceeded), string(cluster.OutcomeFailed), string(cluster.OutcomeOutOfMemory),
	string(cluster.OutcomeCancelled), string(cluster.OutcomeExpired), string(cluster.OutcomeLost),
}

func (r *reader) readCSV() {
	params := r.paramColumns()
	image, category, hostType := r.Require("image"), r.Column("category"), r.Column("host_type")
	id, finishedAt, outcome := r.Column("id"), r.Column("finished_at"), r.Column("outcome")
	columns := make([]int, len(measures))
	for i, measure := range measures {
		columns[i] = r.Column(measure.column)
	}
	lineOfID := map[string]int{}
	var run cluster.Run
	for range r.Rows() {
		run = cluster.Run{
			ID:         strings.Clone(r.text(id)),
			Workload:   cluster.Workload{Category: cluster.Category(strings.ToLower(r.text(category))), Image: r.Cell(image), Params: r.params(params)},
			HostType:   r.text(hostType),
			FinishedAt: r.moment(finishedAt),
			Outcome:    r.outcome(outcome),
		}
		for i, measure := range measures {
			*measure.of(&run) = r.number(columns[i], measure.parse)
		}
		if run.ID != "" {
			r.Check(id, cluster.ValidateName(run.ID))
			if line, twice := lineOfID[run.ID]; twice {
				r.Failf("the id %q is also on line %d", run.ID, line)
			}
			lineOfID[run.ID] = r.Position().Line
		}
		// Every spreadsheet numbers its rows from 1, so a number alone does not tell this file's runs from another's.
		if number := run.ID; number != "" && strings.Trim(number, "0123456789") == "" {
			run.ID = ""
			r.add(run, number)
		} else {
			r.add(run)
		}
	}
}

// text returns a cell, or nothing if it says that the value is unknown.
func (r *reader) text(column int) string {
	if isUnknown(r.Cell(column)) && !r.IsText(column) {
		return ""
	}
	return r.Cell(column)
}

type paramColumn struct {
	name   string
	column int
}

// paramColumns finds the parameters, and refuses a column that is neither one nor known.
func (r *reader) paramColumns() (params []paramColumn) {
	known := csvColumns()
	for column, heading := range r.Header {
		name, exact := strings.CutPrefix(heading, paramPrefix)
		if !exact {
			// Whatever changed the case of the prefix changed that of the name too.
			name, exact = strings.CutPrefix(r.Columns[column], paramPrefix)
		}
		switch {
		case exact && slices.ContainsFunc(params, func(p paramColumn) bool { return p.name == name }),
			!exact && heading != "" && r.Column(r.Columns[column]) < column:
			r.Failf("the column %.60q comes twice", heading)
		case exact:
			params = append(params, paramColumn{name, column})
		case format.IsRemark(r.Columns[column]) || slices.Contains(known, r.Columns[column]):
		default:
			r.Failf("%w (a parameter's column is named %sNAME)", format.Unknown("column", heading, known), paramPrefix)
		}
	}
	return params
}

func (r *reader) params(columns []paramColumn) (params cluster.Params) {
	for _, c := range columns {
		param := cluster.Param{Text: r.Cell(c.column)}
		if !r.IsText(c.column) || strings.HasSuffix(c.name, "_bytes") {
			if isUnknown(param.Text) {
				continue
			}
			var err error
			param, err = format.ParseParam(c.name, r.Numeral(c.column))
			r.Check(c.column, err)
		}
		param.Text = r.shared(param.Text)
		if params == nil {
			params = cluster.Params{}
		}
		params[c.name] = param
	}
	return params
}

func (r *reader) outcome(column int) cluster.Outcome {
	if r.text(column) == "" {
		return cluster.OutcomeSucceeded
	}
	index := slices.Index(outcomes, strings.ReplaceAll(format.ColumnName(r.Cell(column)), "_", "-"))
	if index < 0 {
		r.Failf("%w", format.Unknown("outcome", r.Cell(column), outcomes))
		return ""
	}
	return cluster.Outcome(outcomes[index])
}

// WriteCSV writes runs as the CSV that [Read] takes.
func WriteCSV(w io.Writer, runs []cluster.Run) error {
	present := map[string]bool{}
	for i := range runs {
		for name := range runs[i].Params {
			present[name] = true
		}
	}
	params, row := slices.Sorted(maps.Keys(present)), csvColumns()
	for _, name := range params {
		row = append(row, paramPrefix+name)
	}
	writer := csv.NewWriter(w)
	err := writer.Write(row)
	for i := 0; i < len(runs) && err == nil; i++ {
		row = appendCells(row[:0], &runs[i], params)
		err = writer.Write(row)
	}
	writer.Flush()
	return writer.Error()
}

func appendCells(row []string, run *cluster.Run, params []string) []string {
	row = append(row, string(run.Category), format.TextCell(run.Image), textCell(run.HostType))
	for _, measure := range measures {
		cell := ""
		if value, known := measure.of(run).Get(); known {
			cell = strconv.FormatFloat(value, 'f', -1, 64)
		}
		row = append(row, cell)
	}
	finishedAt := ""
	if !run.FinishedAt.IsZero() {
		finishedAt = run.FinishedAt.UTC().Format(time.RFC3339Nano)
	}
	row = append(row, textCell(run.ID), finishedAt, string(run.Outcome))
	for _, name := range params {
		cell := ""
		if param, ok := run.Params[name]; ok {
			cell = paramCell(name, param)
		}
		row = append(row, cell)
	}
	return row
}

// textCell marks text that would be read back as unknown.
func textCell(text string) string {
	if text != "" && isUnknown(text) {
		return "'" + text
	}
	return format.TextCell(text)
}

// paramCell also marks text that could be read back as a number.
func paramCell(name string, param cluster.Param) string {
	if !param.IsText() {
		return param.String()
	}
	if read, err := format.ParseParam(name, param.Text); err != nil || read != param || unicode.IsDigit(rune(param.Text[0])) {
		return "'" + param.Text
	}
	return textCell(param.Text)
}
