package runs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

var slurmColumns = []string{"jobid", "jobidraw", "jobname", "state", "elapsed", "totalcpu", "maxrss", "reqmem"}

// slurmOutcomes maps the states of a job. One that has not ended maps to no outcome.
var slurmOutcomes = map[string]cluster.Outcome{
	"COMPLETED": cluster.OutcomeSucceeded, "FAILED": cluster.OutcomeFailed, "OUT_OF_MEMORY": cluster.OutcomeOutOfMemory,
	"CANCELLED": cluster.OutcomeCancelled, "PREEMPTED": cluster.OutcomeCancelled, "REQUEUED": cluster.OutcomeCancelled,
	// A batch job that ran out of time was cut short, unlike a service at the end of its lease.
	"TIMEOUT": cluster.OutcomeCancelled, "DEADLINE": cluster.OutcomeCancelled,
	"NODE_FAIL": cluster.OutcomeLost, "BOOT_FAIL": cluster.OutcomeLost,
	"PENDING": "", "RUNNING": "", "SUSPENDED": "", "RESIZING": "", "REVOKED": "", "COMPLETING": "", "CONFIGURING": "",
}

// slurmReader folds each job's steps into the job, which sacct lists just before them.
type slurmReader struct {
	*reader
	id, name, state, elapsed, cpu, peak, read, written int
	request, cpus, nodes, partition, end               int

	job      cluster.Run
	jobID    string
	identity []string
}

func (r *reader) readSlurm() {
	s := slurmReader{
		reader: r,
		id:     r.Require("jobid", "jobidraw"), name: r.Column("jobname"), state: r.Require("state"),
		elapsed: r.Column("elapsed", "elapsedraw"), cpu: r.Column("totalcpu"), peak: r.Require("maxrss"),
		read: r.Column("maxdiskread"), written: r.Column("maxdiskwrite"),
		request: r.Column("reqmem"), cpus: r.Column("alloccpus", "ncpus", "reqcpus"), nodes: r.Column("nnodes", "allocnodes"),
		partition: r.Column("partition"), end: r.Column("end"),
	}
	for range r.Rows() {
		switch jobID, _, isStep := strings.Cut(r.Cell(s.id), "."); {
		case r.Cell(s.state) == "" && s.jobID != "" && r.Column("submitline") == len(r.Columns)-1:
			// The command that submitted the job has more than one line.
		case jobID == "":
			r.Failf("the row has no JobID")
		case !isStep:
			s.endJob()
			s.startJob()
		case jobID != s.jobID:
			r.Failf("step %.60s does not follow its job's row: keep the rows in the order that sacct gave", r.Cell(s.id))
		default:
			s.addStep()
		}
	}
	s.endJob()
}

func (s *slurmReader) startJob() {
	s.jobID = s.Cell(s.id)
	s.job = cluster.Run{
		Workload:             cluster.Workload{Image: s.image()},
		Outcome:              s.outcome(),
		FinishedAt:           s.moment(s.end),
		RequestedMemoryBytes: s.requestedMemory(),
		Used:                 cluster.Usage{RuntimeSeconds: s.number(s.elapsed, parseClock), CPUSeconds: positive(s.number(s.cpu, parseClock))},
	}
	if s.options.HostType == "" {
		s.job.HostType = s.Cell(s.partition)
	}
	if cpus := s.number(s.cpus, parseBinaryBytes).Or(0); cpus > 0 {
		s.job.Params = cluster.Params{"workers": {Number: cpus}}
	}
	// Slurm reuses job IDs, and a requeued job keeps its own.
	s.identity = []string{s.jobID, s.job.FinishedAt.String(), strconv.FormatFloat(s.job.Used.RuntimeSeconds.Or(0), 'f', -1, 64)}
	if err := cluster.ValidateName(s.job.Image); err != nil {
		s.Failf("the job's name %w", err)
	}
	s.addUsage()
}

// image is the job's name. Failing that, only the tasks of one array are known to be alike.
func (s *slurmReader) image() string {
	array, _, _ := strings.Cut(s.jobID, "_")
	return cmp.Or(s.Cell(s.name), "job-"+array)
}

func (s *slurmReader) outcome() cluster.Outcome {
	state, _, _ := strings.Cut(strings.ToUpper(s.Cell(s.state)), " ") // as in CANCELLED by 1000
	outcome, known := slurmOutcomes[state]
	if !known {
		s.Failf("%w", format.Unknown("state", state, slices.Collect(maps.Keys(slurmOutcomes))))
	}
	return outcome
}

// requestedMemory is for one node. Before Slurm 21.08 ReqMem ends in n (a node) or c (a CPU); since then it is the job's total.
func (s *slurmReader) requestedMemory() cluster.Maybe {
	cell := s.Cell(s.request)
	request := positive(s.number(s.request, func(text string) (float64, error) { return parseBinaryBytes(strings.TrimRight(text, "nc?")) }))
	if strings.HasSuffix(cell, "n") {
		return request
	}
	if strings.HasSuffix(cell, "c") {
		request = product(request, s.number(s.cpus, parseBinaryBytes))
	}
	return product(request, cluster.Known(1/max(s.number(s.nodes, parseBinaryBytes).Or(1), 1)))
}

func (s *slurmReader) addStep() {
	if s.outcome() == cluster.OutcomeOutOfMemory && s.job.Outcome == cluster.OutcomeFailed {
		s.job.Outcome = cluster.OutcomeOutOfMemory
	}
	s.addUsage()
}

// addUsage takes the largest step's memory, since steps mostly run one after another, and the sum of their traffic.
func (s *slurmReader) addUsage() {
	used := &s.job.Used
	used.PeakMemoryBytes = positive(cluster.Known(max(used.PeakMemoryBytes.Or(0), s.number(s.peak, parseBinaryBytes).Or(0))))
	add := func(total *cluster.Maybe, column int) {
		if bytes, known := s.number(column, parseBinaryBytes).Get(); known {
			*total = cluster.Known(total.Or(0) + bytes)
		}
	}
	add(&used.DiskReadBytes, s.read)
	add(&used.DiskWriteBytes, s.written)
}

func (s *slurmReader) endJob() {
	neverStarted := s.job.Outcome == cluster.OutcomeCancelled && s.job.Used.RuntimeSeconds.Or(1) == 0
	switch {
	case s.jobID == "":
	case s.job.Outcome == "" || neverStarted:
		s.history.Skipped++
	default:
		s.add(s.job, s.identity...)
	}
}
