package probe

import (
	"hash/fnv"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// referenceRound is the CPU time of one round on a core of speed 1, an AMD EPYC (Zen 2).
const referenceRound = 3000 * time.Microsecond

// Speed scores one core in about 30 ms of sorting, hashing and arithmetic. It
// takes the best round by CPU time, so other work on the host hardly matters.
func Speed() float64 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	best := time.Duration(math.MaxInt64)
	for range 10 {
		start := threadTime()
		runtime.KeepAlive(speedRound())
		best = min(best, threadTime()-start)
	}
	return math.Round(100*referenceRound.Seconds()/max(best, time.Microsecond).Seconds()) / 100
}

func speedRound() (checksum float64) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := make([]float64, 1<<14)
	for i := range numbers {
		numbers[i] = random.Float64()
	}
	slices.Sort(numbers)

	hash := fnv.New64a()
	_, _ = hash.Write(make([]byte, 1<<19))

	const order = 96
	for row := range order {
		for column := range order {
			for k := range order {
				checksum += numbers[row*order+k] * numbers[k*order+column]
			}
		}
	}
	return checksum + float64(hash.Sum64())
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // cannot fail for this clock
	return time.Duration(now.Nano())
}
