package trace

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// MaxJobs bounds a log.
const MaxJobs = 20_000_000

// Log is a batch system's log of jobs.
type Log struct {
	// Jobs are in the order of the file.
	Jobs []Job
	// Skipped counts the lines without a run time, an arrival or cores, and those for part of a job.
	Skipped int
	// Cores is the size of the machine, or 0 if the log does not state it.
	Cores int
}

// Job is one job of a [Log]. Estimate and MemoryBytes are 0 where they are unknown.
type Job struct {
	Name             string
	Arrives, Runtime cluster.Seconds
	// Estimate is the time that its user asked for.
	Estimate cluster.Seconds
	Cores    int
	// MemoryBytes is what all its cores used, or failing that asked for.
	MemoryBytes float64
}

// The fields of a line in the Standard Workload Format. Any may be -1, for unknown.
const (
	swfSubmitTime      = 1
	swfRunTime         = 3
	swfCores           = 4
	swfKilobytes       = 6 // for each core
	swfRequestedCores  = 7
	swfRequestedTime   = 8
	swfRequestedMemory = 9
	swfStatus          = 10
	swfFields          = 18
)

// ReadSWF reads a log in the Standard Workload Format. The location is as for [ReadUsage], and holds one log.
func ReadSWF(location string) (*Log, error) {
	var log *Log
	err := eachFile(location, func(name string, content io.Reader) error {
		if log != nil {
			return format.Position{File: location}.Errorf("there are several logs here: name one, such as %s", name)
		}
		log = &Log{}
		return format.EachLine(name, content, log.addLine)
	})
	if err != nil {
		return nil, err
	}
	if len(log.Jobs) == 0 {
		return nil, format.Position{File: location}.Errorf("the log has no jobs that ran")
	}
	return log, nil
}

func (l *Log) addLine(line string) error {
	if comment, isComment := strings.CutPrefix(line, ";"); isComment {
		label, value, _ := strings.Cut(comment, ":")
		if cores, err := strconv.Atoi(strings.TrimSpace(value)); err == nil && strings.EqualFold(strings.TrimSpace(label), "MaxProcs") {
			l.Cores = max(cores, 0)
		}
		return nil
	}
	texts := strings.Fields(line)
	if len(texts) != swfFields {
		return fmt.Errorf("a job has %d fields, but this line has %d", swfFields, len(texts))
	}
	var fields [swfStatus + 1]float64
	for i := range fields {
		number, err := format.ParseNumber(texts[i])
		if err != nil {
			return fmt.Errorf("field %d: %w", i+1, err)
		}
		fields[i] = number
	}
	known := func(field int) float64 { return max(fields[field], 0) }
	cores := math.Ceil(cmp.Or(known(swfCores), known(swfRequestedCores)))
	// Statuses 2 to 4 mark the pieces of a job that also has a line for its whole.
	partial := fields[swfStatus] >= 2 && fields[swfStatus] <= 4
	switch {
	case partial || cores == 0 || fields[swfRunTime] < 0 || fields[swfSubmitTime] < 0:
		l.Skipped++
		return nil
	case cores > math.MaxInt32:
		return fmt.Errorf("%g cores are too many", cores)
	case len(l.Jobs) == MaxJobs:
		return fmt.Errorf("a log holds at most %d jobs", MaxJobs)
	}
	l.Jobs = append(l.Jobs, Job{
		Name:        "job-" + texts[0],
		Arrives:     cluster.Seconds(fields[swfSubmitTime]),
		Runtime:     cluster.Seconds(fields[swfRunTime]),
		Estimate:    cluster.Seconds(known(swfRequestedTime)),
		Cores:       int(cores),
		MemoryBytes: 1024 * cores * cmp.Or(known(swfKilobytes), known(swfRequestedMemory)),
	})
	return nil
}
