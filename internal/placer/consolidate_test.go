package placer_test

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/bus"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/control"
	"github.com/snugvm/snug/internal/driver/power"
	"github.com/snugvm/snug/internal/placer"
)

// restartWith starts the rig's placer again with more configuration.
func (r *rig) restartWith(config placer.Config) {
	require.NoError(r, r.Close())
	config.Dir, config.Listen, config.LocalUser, config.Log = r.dir, "127.0.0.1:0", "olga", quiet
	var err error
	r.Placer, err = placer.Start(config, r.connect(bus.PlacerName))
	require.NoError(r, err)
	r.operator = r.Local().Client()
}

// reportUntil has the hosts report again and again until a condition holds.
func (r *rig) reportUntil(done func() bool, reports ...cluster.Report) {
	monitors := make([]*bus.Conn, len(reports))
	for i := range reports {
		monitors[i] = r.connect(reports[i].Host.Name)
	}
	for ticks, start := time.Tick(20*time.Millisecond), time.Now(); !done(); <-ticks {
		require.Less(r, time.Since(start), time.Minute)
		for i, report := range reports {
			require.NoError(r, bus.Reports.Tell(monitors[i], report))
		}
	}
}

func TestAnApprovedPlanReachesTheMonitor(t *testing.T) {
	r := newRig(t, t.TempDir())
	r.restartWith(placer.Config{Control: control.Settings{
		Consolidation: control.Consolidation{Level: control.Approve, OptIn: []string{"web"}, Interval: 0.25},
	}})
	orders := make(chan cluster.Migrate, 8)
	require.NoError(t, bus.Migrate.Serve(t.Context(), r.connect("from"), func(_ context.Context, _ string, order cluster.Migrate) (bus.Nothing, error) {
		orders <- order
		return bus.Nothing{}, nil
	}))
	from, to := report("from"), report("to")
	from.Host.State, from.VMs = cluster.HostDrain, []cluster.VM{{Name: "web", UUID: "u", Kind: cluster.KindKVM, Demand: cluster.Resources{cluster.CPU: 1}}}
	var plan *control.Plan
	r.reportUntil(func() bool {
		plan = call(r, api.GetConsolidation, r.operator, api.None{}).Plan
		return plan != nil && plan.ID != ""
	}, from, to)

	ada, _ := r.newUser("ada", api.User)
	require.Equal(t, http.StatusForbidden, status(r, api.ApplyPlan, ada, api.PlanPath{ID: plan.ID}))
	require.Equal(t, http.StatusUnprocessableEntity, status(r, api.ApplyPlan, r.operator, api.PlanPath{ID: "other"}))
	require.Empty(t, orders)
	call(r, api.ApplyPlan, r.operator, api.PlanPath{ID: plan.ID})
	order := <-orders
	require.Equal(t, cluster.Migrate{Move: plan.Steps[0][0], UUID: "u"}, order)

	require.NoError(t, r.Close())
	r.start()
	require.Equal(t, []cluster.Move{order.Move}, call(r, api.GetConsolidation, r.operator, api.None{}).Moving)
}

func TestAWakeTestUsesTheHostsSwitch(t *testing.T) {
	card, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer card.Close()
	r := newRig(t, t.TempDir())
	r.restartWith(placer.Config{Control: control.Settings{LostAfter: 2}, Power: map[string]power.Config{
		"sleeper": {WakeOnLAN: &power.WakeOnLAN{MAC: "00:00:5e:00:53:01", Broadcast: card.LocalAddr().String(), OffCommand: []string{"true"}}},
	}})
	sleeper := api.HostPath{Name: "sleeper"}
	r.reportUntil(func() bool { return status(r, api.TestWake, r.operator, sleeper) == http.StatusOK }, report("sleeper"))
	_, err = api.AllowPower.Call(t.Context(), r.operator, api.HostSwitch{HostPath: api.HostPath{Name: "other"}, Body: api.Switch{On: true}})
	require.ErrorContains(t, err, "no power switch is configured")

	_, _, err = card.ReadFrom(make([]byte, 200))
	require.NoError(t, err)
	r.reportUntil(func() bool {
		return call(r, api.GetHost, r.operator, sleeper).Policy.WakeTest == control.WakeTestPassed
	}, report("sleeper"))
}
