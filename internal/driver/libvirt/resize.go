package libvirt

import (
	"context"
	"errors"
	"fmt"
	"time"

	virt "github.com/digitalocean/go-libvirt"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

const (
	balloonTimeout = time.Minute
	// liveAndSaved applies a change to the running guest and to its definition.
	liveAndSaved = uint32(virt.DomainAffectLive | virt.DomainAffectConfig)
)

// Resize implements [driver.Resizer]. It never shrinks memory below what the guest is known to need.
func (d *Driver) Resize(ctx context.Context, order cluster.Resize) error {
	return d.changeGuest(ctx, order.Attempt, func(g *guest) error {
		if g.state != virt.DomainRunning {
			return fmt.Errorf("%s is not running", order.Attempt)
		}
		cores, memory := wholeCores(order.Spec.CPU), memoryKiB(order.Spec.MemoryBytes)
		err := g.checkShrink(float64(memory) * kibibyte)
		switch {
		case err != nil:
		case g.kind() == cluster.KindLXC:
			err = g.resizeContainer(cores, memory)
		default:
			err = g.resizeVM(ctx, cores, memory)
		}
		if err != nil {
			return fmt.Errorf("resizing %s: %w", order.Attempt, err)
		}
		g.mark.Start.Spec = order.Spec
		return settled(g.saveMark())
	})
}

func (g *guest) checkShrink(memoryBytes float64) error {
	if _, present := g.size(); memoryBytes >= present {
		return nil
	}
	reading := g.measure(newGauges(g.client, g.kind(), true, g.domain))
	need, known := reading.Levels.Get(cluster.MetricMemory)
	switch {
	case !known:
		return errors.New("it does not report how much memory it needs, so it is not shrunk")
	case memoryBytes < need:
		return fmt.Errorf("it needs %s of memory now", cluster.FormatAmount(cluster.Memory, need))
	}
	return nil
}

func (g *guest) setQuota(field string, cores uint) error {
	quota := virt.TypedParam{Field: field, Value: *virt.NewTypedParamValueLlong(int64(cores) * quotaPeriodMicroseconds)}
	return settled(g.client.DomainSetSchedulerParametersFlags(g.domain, []virt.TypedParam{quota}, liveAndSaved))
}

func (g *guest) resizeContainer(cores, memory uint) error {
	limit := virt.TypedParam{Field: virt.DomainMemoryHardLimit, Value: *virt.NewTypedParamValueUllong(uint64(memory))}
	if err := g.client.DomainSetMemoryParameters(g.domain, []virt.TypedParam{limit}, liveAndSaved); err != nil {
		return settled(err)
	}
	return g.setQuota(virt.DomainSchedulerVCPUQuota, cores)
}

// resizeVM plugs CPUs in to grow, but caps their time to shrink, since a guest may refuse to give one up.
func (g *guest) resizeVM(ctx context.Context, cores, memory uint) error {
	if mostCores, mostMemory := g.definition.VCPU.Value, g.definition.Memory.Value; cores > mostCores || memory > mostMemory {
		return fmt.Errorf("it can grow only to %d cores and %s; raise headroom for later VMs",
			mostCores, cluster.FormatAmount(cluster.Memory, float64(mostMemory)*kibibyte))
	}
	if plugged, _ := g.size(); float64(cores) > plugged {
		if err := g.client.DomainSetVcpusFlags(g.domain, uint32(cores), liveAndSaved); err != nil {
			return settled(err)
		}
	}
	if cores != wholeCores(g.mark.Start.Spec.CPU) {
		if err := g.setQuota(virt.DomainSchedulerGlobalQuota, cores); err != nil {
			return err
		}
	}
	if err := g.client.DomainSetMemoryFlags(g.domain, uint64(memory), liveAndSaved); err != nil {
		return settled(err)
	}
	reached, err := poll(ctx, balloonTimeout, func() (bool, error) {
		_, _, present, _, _, err := g.client.DomainGetInfo(g.domain)
		return present == uint64(memory), err
	})
	if err == nil && !reached {
		return fmt.Errorf("%w: its balloon has not reached the new size", driver.ErrUnknown)
	}
	return settled(err)
}
