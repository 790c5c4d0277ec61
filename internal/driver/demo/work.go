package demo

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// image is a made-up program, whose needs grow with one parameter.
type image struct {
	name, param string
	category    cluster.Category
	// At the typical value of its parameter, it needs these on a host of speed 1.
	typical, cores, memory, seconds float64
}

var images = []image{
	{"align-reads", "input_bytes", cluster.Scientific, 8e9, 6, 18 * gibibyte, 90},
	{"heat-flow", "problem_size", cluster.Scientific, 4000, 4, 10 * gibibyte, 70},
	{"sort-logs", "input_bytes", cluster.BigData, 2e9, 2, 5 * gibibyte, 40},
	{"transcode", "streams", cluster.Streaming, 4, 4, 3 * gibibyte, 60},
}

// otherImage stands for whatever a user submits.
var otherImage = image{cores: 0.8, memory: 0.1 * gibibyte, seconds: 6}

// Workload returns a random piece of made-up work.
func Workload(random *rand.Rand) cluster.Workload {
	chosen := images[random.IntN(len(images))]
	value := math.Ceil(chosen.typical * math.Exp(0.45*random.NormFloat64()))
	return cluster.Workload{Category: chosen.category, Image: chosen.name, Params: cluster.Params{chosen.param: {Number: value}}}
}

// History returns made-up runs of that work, one every ten minutes until now.
func History(count int, random *rand.Rand) []cluster.Run {
	runs := make([]cluster.Run, count)
	for i := range runs {
		workload, host := Workload(random), hostTypes[i%len(hostTypes)]
		runs[i] = cluster.Run{
			ID: fmt.Sprint("simulated-", i), Workload: workload, HostType: host.Type, Outcome: cluster.OutcomeSucceeded,
			FinishedAt: time.Now().Add(time.Duration(i-count) * 10 * time.Minute),
		}
		task := newTask(workload, host.Speed, random)
		runs[i].Used = task.usage(task.seconds)
	}
	return runs
}

// vm is a guest, or a task if it has an attempt. Its times are seconds since the driver started.
type vm struct {
	cluster.VM
	// Its load swings around cores, once in each period.
	cores, memory, period float64
	// seconds is how long it runs, and is 0 for what runs until it is stopped.
	started, seconds float64
	end              *driver.End
}

func newTask(workload cluster.Workload, speed float64, random *rand.Rand) *vm {
	needs, scale := otherImage, 1.0
	if i := slices.IndexFunc(images, func(known image) bool { return known.name == workload.Image }); i >= 0 {
		needs = images[i]
		if value := workload.Params[needs.param].Number; value > 0 {
			scale = value / needs.typical
		}
	}
	noise := func() float64 { return math.Exp(0.05 * random.NormFloat64()) }
	return &vm{cores: needs.cores * noise(), memory: needs.memory * (0.2 + 0.8*scale) * noise(), seconds: needs.seconds * scale * noise() / speed, period: 20}
}

const swing = 0.3

func (v *vm) usage(seconds float64) cluster.Usage {
	return cluster.Usage{
		RuntimeSeconds: cluster.Known(seconds), CPUSeconds: cluster.Known(seconds * v.cores),
		PeakCPU: cluster.Known(v.cores * (1 + swing)), PeakMemoryBytes: cluster.Known(math.Round(v.memory)),
	}
}

func (v *vm) sighting(now float64) driver.Sighting {
	age, memory := now-v.started, v.memory
	if v.seconds > 0 {
		memory *= min(0.3+1.4*age/v.seconds, 1)
		if v.end == nil && age >= v.seconds {
			v.end = &driver.End{Outcome: cluster.OutcomeSucceeded, Used: v.usage(v.seconds)}
		}
	}
	seen := driver.Sighting{VM: v.VM, End: v.end}
	if v.end == nil {
		seen.Reading.Levels.Set(cluster.MetricCPU, v.cores*(1+swing*math.Sin(2*math.Pi*age/v.period+v.period)))
		seen.Reading.Levels.Set(cluster.MetricMemory, memory)
	}
	return seen
}

func (v *vm) output(now float64) []byte {
	text := []byte("This task is simulated: its command is not run.\n")
	if v.end != nil {
		now = v.started + v.end.Used.RuntimeSeconds.Or(0)
	}
	for tenths := 1; v.seconds > 0 && tenths <= 10 && now-v.started >= v.seconds*(float64(tenths)/10-1e-9); tenths++ {
		text = fmt.Appendf(text, "%3d%% done\n", 10*tenths)
	}
	return text
}
