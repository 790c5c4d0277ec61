package probe

import (
	"bytes"
	"context"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/snugvm/snug/internal/cluster"
)

// accelerators reads AMD's devices from sys, and NVIDIA's through nvidia-smi.
type accelerators struct {
	amd    []string
	nvidia string
}

type accelerator struct{ percentBusy, memoryBytes cluster.Maybe }

func findAccelerators(sys string) *accelerators {
	var found accelerators
	found.amd, _ = filepath.Glob(sys + "/class/drm/card*/device/gpu_busy_percent")
	found.nvidia, _ = exec.LookPath("nvidia-smi")
	return &found
}

func (a *accelerators) devices(ctx context.Context) (devices []accelerator) {
	for _, busy := range a.amd {
		devices = append(devices, accelerator{scaled(ReadText(busy), 1), scaled(ReadText(filepath.Dir(busy)+"/mem_info_vram_used"), 1)})
	}
	if a.nvidia == "" {
		return devices
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	query := exec.CommandContext(ctx, a.nvidia, "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits")
	query.WaitDelay = time.Second
	lines, err := query.Output()
	if err != nil {
		return devices
	}
	for line := range bytes.Lines(lines) {
		if percent, mebibytes, found := bytes.Cut(line, []byte(",")); found {
			devices = append(devices, accelerator{scaled(percent, 1), scaled(mebibytes, 1<<20)})
		}
	}
	return devices
}

func scaled(text Text, unit float64) cluster.Maybe {
	if number, known := text.Number(); known {
		return cluster.Known(number * unit)
	}
	return cluster.Maybe{}
}

func (a *accelerators) read(ctx context.Context, levels *cluster.Values) {
	add := func(metric cluster.Metric, amount float64) {
		sum, _ := levels.Get(metric)
		levels.Set(metric, sum+amount)
	}
	for _, device := range a.devices(ctx) {
		if percent, known := device.percentBusy.Get(); known {
			add(cluster.MetricAccelerator, percent/100)
		}
		if size, known := device.memoryBytes.Get(); known {
			add(cluster.MetricAcceleratorMemory, size)
		}
	}
}
