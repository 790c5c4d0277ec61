package runs

import (
	"math"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

var nextflowColumns = []string{"task_id", "hash", "process", "name", "status", "exit", "submit", "realtime", "%cpu", "peak_rss"}

// exitKilled is the exit status after SIGKILL, which is how the kernel and Docker end a task that passes its memory limit.
const exitKilled = "137"

func (r *reader) readNextflow() {
	var (
		process, name   = r.Column("process"), r.Require("name", "process")
		hash, submit    = r.Column("hash"), r.Column("submit")
		status, exit    = r.Column("status"), r.Column("exit")
		complete        = r.Column("complete")
		duration        = r.Column("duration")
		realtime, cpu   = r.Column("realtime"), r.Column("%cpu")
		peak, memory    = r.Require("peak_rss"), r.Column("memory")
		read, written   = r.Column("read_bytes"), r.Column("write_bytes")
		model, nativeID = r.Column("cpu_model"), r.Column("native_id")
	)
	for range r.Rows() {
		run := cluster.Run{Outcome: r.nextflowOutcome(status, exit), RequestedMemoryBytes: positive(r.number(memory, parseBinaryBytes))}
		run.Used = cluster.Usage{
			RuntimeSeconds:  r.number(realtime, parseMilliseconds),
			PeakMemoryBytes: positive(r.number(peak, parseBinaryBytes)),
			DiskReadBytes:   r.number(read, parseBinaryBytes),
			DiskWriteBytes:  r.number(written, parseBinaryBytes),
		}
		if run.Outcome == "" || run.Outcome == cluster.OutcomeCancelled && !run.Used.RuntimeSeconds.IsKnown() {
			r.history.Skipped++
			continue
		}
		if percentSeconds, known := product(r.number(cpu, parsePercent), run.Used.RuntimeSeconds).Get(); known {
			run.Used.CPUSeconds = cluster.Known(math.Round(10*percentSeconds) / 1000)
		}
		if run.Image = r.Cell(process); isUnknown(run.Image) {
			run.Image, _, _ = strings.Cut(r.Cell(name), " (")
		}
		if r.options.HostType == "" && !isUnknown(r.Cell(model)) {
			run.HostType = r.Cell(model)
		}
		if run.FinishedAt = r.moment(complete); run.FinishedAt.IsZero() {
			run.FinishedAt = after(r.moment(submit), r.number(duration, parseMilliseconds))
		}
		// A resumed pipeline lists a task again, with a new task_id but the same hash and native_id.
		if isUnknown(r.Cell(hash)) {
			r.add(run)
		} else {
			r.add(run, r.Cell(hash), strings.TrimSuffix(r.Cell(nativeID), ".0"))
		}
	}
}

// nextflowOutcome is empty for a task that has not ended.
func (r *reader) nextflowOutcome(statusColumn, exitColumn int) cluster.Outcome {
	status, exit := strings.ToUpper(r.Cell(statusColumn)), strings.TrimSuffix(r.Cell(exitColumn), ".0")
	if statusColumn < 0 {
		if status = "FAILED"; exit == "0" || exitColumn < 0 {
			status = "COMPLETED"
		}
	}
	switch status {
	case "COMPLETED", "CACHED":
		return cluster.OutcomeSucceeded
	case "FAILED":
		if exit == exitKilled {
			return cluster.OutcomeOutOfMemory
		}
		return cluster.OutcomeFailed
	case "ABORTED":
		return cluster.OutcomeCancelled
	case "NEW", "SUBMITTED", "RUNNING":
	default:
		r.Failf("%w", format.Unknown("status", status, []string{"COMPLETED", "CACHED", "FAILED", "ABORTED"}))
	}
	return ""
}

// parseMilliseconds returns seconds, from a time with units or a plain number of milliseconds.
func parseMilliseconds(text string) (float64, error) {
	if milliseconds, err := parsePlain(text); err == nil {
		return milliseconds / 1000, nil
	}
	return parseSeconds(text)
}

func parsePercent(text string) (float64, error) { return parsePlain(strings.TrimSuffix(text, "%")) }
