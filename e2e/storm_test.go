package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
)

var (
	kills     = flag.Int("kills", 8, "how many times the storm kills a daemon or a NATS server; each has its turn in every 8")
	stormSeed = flag.Uint64("storm-seed", 0, "the seed of the order and pace of faults; the default is a random one")
)

func stormRandom(t *testing.T) *rand.Rand {
	seed := *stormSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Log("-storm-seed", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func TestKillingAnythingLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s, random := newSite(t, 3).start(), stormRandom(t)
	victims := append([]*daemon{s.agent, s.placer}, s.nats...)
	for i := range 3 {
		victims = append(victims, s.addHost(fmt.Sprint("host-", i), briskHost))
	}
	load := startTraffic(s)
	pause := func(longest time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(longest)))) }

	for left := *kills; left > 0; {
		random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
		round := victims[:min(left, len(victims))]
		left -= len(round)
		for len(round) > 0 {
			together := round[:min(1+random.IntN(2), len(round))]
			round = round[len(together):]
			pause(2 * time.Second)
			for _, victim := range together {
				victim.kill()
			}
			pause(time.Second)
			for _, victim := range together {
				victim.start()
			}
		}
	}
	load.audit()
	for i := range 3 {
		s.awaitSamples(fmt.Sprint("host-", i))
	}
}

func TestWorkGoesOnWithAnyOneOfThreeNATSServersDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3).start()
	s.addHost("host", briskHost)
	client, seen := s.client(s.operator), newWitness(t)
	s.awaitSamples("host")
	for i, server := range s.nats {
		server.kill()
		name := fmt.Sprint("without-", i)
		submit(t, client, seen.task(name, false, "true"))
		s.operator.awaitState(name, cluster.TaskSucceeded)
		s.awaitSamples("host")
		server.start()
	}
	require.Len(t, seen.lines("began"), len(s.nats))
}

// awaitSamples waits until a sample that the host has yet to take has reached the agent.
func (s *site) awaitSamples(host string) {
	client, now := s.client(s.operator), time.Now()
	await(s.t, "new samples of "+host, func() bool {
		page, _ := api.GetSeries.Call(s.t.Context(), client, api.SeriesQuery{Host: host})
		return len(page.Series) > 0 && slices.ContainsFunc(page.Series[0].Times, now.Before)
	})
}
