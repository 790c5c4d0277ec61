package web

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
	"github.com/snugvm/snug/internal/format/chart"
)

const (
	tasksPerPage = 50
	// outputTail is how much of a task's output its page shows.
	outputTail = 32 << 10
)

type tasksView struct {
	Tasks        []cluster.Task
	Query        api.TaskQuery
	State        cluster.TaskState
	States       []cluster.TaskState
	Newest, Next string
}

func (v *visit) tasksPage() (page, error) {
	view := tasksView{State: cluster.TaskState(v.FormValue("state")), States: cluster.TaskStates(), Query: api.TaskQuery{
		Paging: api.Paging{Cursor: v.FormValue("cursor"), Limit: tasksPerPage},
		Search: strings.TrimSpace(v.FormValue("search")), User: strings.TrimSpace(v.FormValue("user")), States: strings.Fields(v.FormValue("state")),
	}}
	found, err := call(v, api.ListTasks, view.Query)
	from := func(cursor string) string { return v.withQuery("cursor", cursor, "search", "state", "user") }
	if view.Tasks = found.Tasks; found.Next != "" {
		view.Next = from(found.Next)
	}
	if view.Query.Cursor != "" {
		view.Newest = from("")
	}
	return page{template: "tasks", Title: "Tasks", Section: "Tasks", Live: true, Data: view}, err
}

type taskView struct {
	cluster.Task
	Charts   []chart.Plot
	Topology topology
	// Output is the end of what it printed. If that is Clipped, there is more before it.
	Output      string
	Clipped     bool
	OutputFault error
}

// CommandLine returns the command as it could be typed.
func (t taskView) CommandLine() string {
	words := slices.Clone(t.Command)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func (v *visit) taskPath() api.TaskPath { return api.TaskPath{ID: v.PathValue("id")} }

func (v *visit) taskPage() (page, error) {
	task, err := call(v, api.GetTask, v.taskPath())
	if err != nil {
		return page{}, err
	}
	view := taskView{Task: task}
	if task.Lab != nil {
		view.Topology = layOut(task.Lab)
	}
	if task.Attempts > 0 {
		view.Output, view.Clipped, view.OutputFault = v.tail()
	}
	if !task.StartedAt.IsZero() {
		view.Charts = v.usageCharts(&view.Task)
	}
	// The last samples reach the store a little after the end.
	live := !task.State.Final() || time.Since(task.FinishedAt) < time.Minute
	return page{template: "task", Title: task.Name, Section: "Tasks", Live: live, Data: view}, nil
}

// usageCharts also fills in what a running task has used so far.
func (v *visit) usageCharts(task *cluster.Task) []chart.Plot {
	const points = 200
	ran := cmp.Or(task.FinishedAt, time.Now()).Sub(task.StartedAt).Seconds()
	samples, trouble := call(v, api.TaskSeries, api.TaskSeriesQuery{
		AttemptQuery: api.AttemptQuery{TaskPath: v.taskPath()},
		SeriesWindow: api.SeriesWindow{Step: math.Floor(max(ran, 0) / points), Metrics: []string{"cpu", "memory"}},
	})
	if task.State == cluster.TaskRunning {
		task.Used = cluster.Usage{RuntimeSeconds: cluster.Known(ran), PeakMemoryBytes: peak(samples, cluster.MetricMemory), PeakCPU: peak(samples, cluster.MetricCPU)}
	}
	plot := func(title string, metric cluster.Metric, unit chart.Unit, predicted, allocated float64) chart.Plot {
		p := chart.Plot{Title: title, X: chart.Seconds, Y: unit, Empty: whyNoSamples(trouble)}
		if trouble == nil && task.State.Final() {
			p.Empty = "No sample was taken while it ran."
		}
		used := measured(samples, metric, task.StartedAt)
		if len(used.Points) == 0 {
			return p
		}
		for i := range used.Points { // a step may begin before the task did
			used.Points[i].X = max(used.Points[i].X, 0)
		}
		level := func(amount float64) []chart.Point { return []chart.Point{{Y: amount}, {X: ran, Y: amount}} }
		p.Series = []chart.Series{used, {Name: "predicted", Tone: chart.Muted, Mark: chart.Dashed, Points: level(predicted)}}
		if allocated != predicted {
			p.Series = append(p.Series, chart.Series{Name: "allocated", Tone: chart.Warn, Mark: chart.Line, Points: level(allocated)})
		}
		return p
	}
	return []chart.Plot{
		plot("Memory", cluster.MetricMemory, chart.Bytes, task.Spec.MemoryBytes, task.Allocated.MemoryBytes),
		plot("Cores", cluster.MetricCPU, chart.Number, task.Spec.CPU, task.Allocated.CPU),
	}
}

func peak(samples cluster.SeriesPage, metric cluster.Metric) cluster.Maybe {
	most := math.Inf(-1)
	for _, series := range samples.Series {
		for _, amount := range series.Peak[metric.String()] {
			most = max(most, amount.Or(most))
		}
	}
	return cluster.Known(most)
}

func (v *visit) output(offset int64) ([]byte, error) {
	piece, err := call(v, api.GetOutput, api.OutputQuery{AttemptQuery: api.AttemptQuery{TaskPath: v.taskPath()}, Offset: offset})
	return piece.Data, err
}

func (v *visit) tail() (text string, clipped bool, err error) {
	data, clipped, err := readTail(v.output)
	return colourCodes.ReplaceAllString(strings.ToValidUTF8(string(data), "\uFFFD"), ""), clipped, err
}

var colourCodes = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")

// readTail finds the end of an output of unknown length in strides that grow and then shrink, and returns what comes before it.
func readTail(read func(offset int64) ([]byte, error)) (tail []byte, clipped bool, err error) {
	const mostReads = 64 // an output may grow faster than it is read
	var end, stride int64
	for range mostReads {
		piece, err := read(end + stride)
		if err != nil {
			return nil, false, err
		}
		if size := int64(len(piece)); size > 0 {
			end, stride = end+stride+size, max(2*stride, size)
		} else if stride == 0 {
			break
		} else if stride /= 4; stride < outputTail {
			stride = 0
		}
	}
	start := max(end-outputTail, 0)
	tail, err = read(start)
	return tail[:min(len(tail), outputTail)], start > 0, err
}

func (v *visit) downloadOutput() error {
	piece, err := v.output(0)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	for offset := int64(0); len(piece) > 0; {
		written, err := v.w.Write(piece)
		if offset += int64(written); err == nil {
			piece, err = v.output(offset)
		}
		if err != nil {
			_, _ = fmt.Fprintf(v.w, "\n[the rest could not be read: %v]\n", err)
			break
		}
	}
	return nil
}

func (v *visit) cancel() outcome {
	_, err := call(v, api.Cancel, v.taskPath())
	return outcome{taskURL(v.taskPath().ID), notice{Text: "The task was cancelled."}, err}
}

func (v *visit) extend() outcome {
	by, err := format.ParseIn(format.Seconds, v.FormValue("by"))
	if err == nil {
		_, err = call(v, api.Extend, api.ExtendInput{TaskPath: v.taskPath(), Body: api.Extension{By: cluster.Seconds(by)}})
	}
	return outcome{taskURL(v.taskPath().ID), notice{Text: "The lease was extended by " + chart.Seconds.Format(by) + "."}, err}
}

func (v *visit) console() outcome {
	command := api.ConsoleCommand{Router: v.FormValue("router"), Input: v.text("input")}
	printed, err := call(v, api.Console, api.ConsoleInput{TaskPath: v.taskPath(), Body: command})
	return outcome{taskURL(v.taskPath().ID), notice{Text: command.Router + "# " + command.Input, Output: printed.Output}, err}
}

// text returns a field of several lines, without the carriage returns that browsers add.
func (v *visit) text(field string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.FormValue(field), "\r\n", "\n"))
}
