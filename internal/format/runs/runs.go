// Package runs reads and writes histories of finished runs: snug's own CSV,
// Nextflow's trace files and the output of Slurm's sacct.
package runs

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// MaxRuns bounds one file.
const MaxRuns = 10_000_000

// Options supply what a file does not say. The zero value will do for any file.
type Options struct {
	// Category is that of runs without one; the default is scientific.
	Category cluster.Category
	// HostType is that of runs without one.
	HostType string
	// ImagePrefix goes before each image's name, to tell one pipeline's processes from another's.
	ImagePrefix string
}

// Source is the kind of file that a history came from.
type Source string

// The kinds of file, which are told apart by their headers.
const (
	SourceCSV      Source = "csv"
	SourceNextflow Source = "nextflow"
	SourceSlurm    Source = "slurm"
)

// History is the content of one file.
type History struct {
	Source Source
	// Runs are in the order of the file's rows.
	Runs []cluster.Run
	// Skipped counts the tasks or jobs that have not ended, or never started.
	Skipped int
}

// Read returns the runs of a file of any [Source].
func Read(path string, options Options) ([]cluster.Run, error) {
	history, err := ReadHistory(path, options)
	return history.Runs, err
}

// ReadHistory is [Read] with what else there is to say of the file.
func ReadHistory(path string, options Options) (History, error) {
	return format.ReadFile(path, options.Parse)
}

// Parse is [ReadHistory] for an open file.
func (o Options) Parse(name string, content io.Reader) (History, error) {
	o.Category = cmp.Or(o.Category, cluster.Scientific)
	if err := o.Category.Validate(); err != nil {
		return History{}, err
	}
	table, err := format.NewTable(name, content, slices.Concat(csvColumns(), nextflowColumns, slurmColumns))
	if err != nil {
		return History{}, err
	}
	r := &reader{Table: table, options: o, categories: map[string]cluster.Category{}, texts: map[string]string{}}
	switch {
	case table.Column("image") < 0 && table.Column("jobid", "jobidraw", "maxrss") >= 0:
		r.history.Source = SourceSlurm
		r.readSlurm()
	case table.Column("image") < 0 && table.Column("task_id", "hash", "realtime", "peak_rss") >= 0:
		r.history.Source = SourceNextflow
		r.readNextflow()
	default:
		r.history.Source = SourceCSV
		r.readCSV()
	}
	if err := table.Err(); err != nil {
		return History{}, err
	}
	return r.history, nil
}

// reader collects the runs of a table, and reports errors through it.
type reader struct {
	*format.Table
	options    Options
	history    History
	ids        identifier
	categories map[string]cluster.Category // of each image
	texts      map[string]string
	layout     int // the one of timeLayouts that fitted last
}

// add checks a run and keeps it. One without an ID gets it from its content and its
// identity, which is whatever else the file has to tell it from other runs.
func (r *reader) add(run cluster.Run, identity ...string) {
	if run.ID == "" {
		run.ID = r.ids.next(r.history.Source, &run, identity)
	}
	if run.Image != "" {
		run.Image = r.options.ImagePrefix + run.Image
	}
	run.Image = r.shared(run.Image)
	run.Category = cluster.Category(r.shared(string(cmp.Or(run.Category, r.options.Category))))
	run.HostType = r.shared(cmp.Or(run.HostType, r.options.HostType))
	if err := run.Validate(); err != nil {
		r.Failf("%w", err)
	}
	if err := cluster.ValidateName(run.HostType); err != nil && run.HostType != "" {
		r.Failf("the host type %w", err)
	}
	if category, ok := r.categories[run.Image]; ok && category != run.Category {
		r.Failf("an earlier row put image %q in category %s, and an image has only one", run.Image, category)
	}
	r.categories[run.Image] = run.Category
	if len(r.history.Runs) == MaxRuns {
		r.Failf("a file holds at most %d runs", MaxRuns)
	}
	r.history.Runs = append(r.history.Runs, run)
}

// shared returns one copy of each text, so that a run does not keep its whole line in memory.
func (r *reader) shared(text string) string {
	kept, ok := r.texts[text]
	if !ok {
		kept = strings.Clone(text)
		r.texts[kept] = kept
	}
	return kept
}

// isUnknown reports whether a cell is one of the usual ways to write that nothing is known.
func isUnknown(cell string) bool {
	if len(cell) > len("null") || cell != "" && '0' <= cell[0] && cell[0] <= '9' {
		return false
	}
	return slices.Contains([]string{"", "-", "na", "n/a", "#n/a", "null"}, strings.ToLower(cell))
}

// number parses a cell, unless it is unknown.
func (r *reader) number(column int, parse func(string) (float64, error)) cluster.Maybe {
	if isUnknown(r.Cell(column)) {
		return cluster.Maybe{}
	}
	value, err := parse(r.Numeral(column))
	r.Check(column, err)
	return cluster.Known(value)
}

func parsePlain(text string) (float64, error)   { return format.ParseIn(format.Plain, text) }
func parseBytes(text string) (float64, error)   { return format.ParseIn(format.Bytes, text) }
func parseSeconds(text string) (float64, error) { return format.ParseIn(format.Seconds, text) }

// parseBinaryBytes reads a size as Nextflow and Slurm write it, where 1 GB and 1G are both 1 GiB.
func parseBinaryBytes(text string) (float64, error) {
	number := strings.TrimRight(text, "Bb")
	if number != "" && strings.Contains("KMGTPkmgtp", number[len(number)-1:]) {
		if bytes, err := parseBytes(number + "iB"); err == nil {
			return math.Round(bytes), nil
		}
	}
	return parseBytes(text)
}

// positive drops a zero, which these tools write for a task that ended before its first sample.
func positive(value cluster.Maybe) cluster.Maybe {
	if value.Or(0) == 0 {
		return cluster.Maybe{}
	}
	return value
}

// product is unknown if either factor is.
func product(a, b cluster.Maybe) cluster.Maybe {
	return cluster.Known(a.Or(math.NaN()) * b.Or(math.NaN()))
}
