package probe

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/cluster"
)

func TestARateIsTrueOrUnknownWhateverTheCounterDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var meter Meter
		at, total, hadTotal := time.Unix(0, 0), 1e9, false
		for range 20 {
			seconds, rate := rapid.IntRange(1, 60).Draw(t, "seconds"), float64(rapid.IntRange(0, 64).Draw(t, "rate"))
			at, total = at.Add(time.Duration(seconds)*time.Second), total+rate*float64(seconds)
			event := rapid.SampledFrom([]string{"grows", "grows", "resets", "is missing"}).Draw(t, "event")
			if event == "resets" {
				total /= 2
			}
			var totals cluster.Values
			if event != "is missing" {
				totals.Set(cluster.MetricCPU, total)
			}
			values := meter.Read(at, totals, cluster.Values{})
			got, known := values.Get(cluster.MetricCPU)
			if event == "grows" && hadTotal {
				require.True(t, known)
				require.InDelta(t, rate, got, 1e-6)
			} else if known {
				require.Equal(t, "resets", event)
				require.LessOrEqual(t, got, rate, "a reset that the growth hides makes no spike")
			}
			hadTotal = event != "is missing"
		}
	})
}

func TestTextFindsWholeKeysOnly(t *testing.T) {
	text := Text("total_rss 9\nrss 4\n8:0 rbytes=1 rios=2\n8:16 rbytes=10\nRssAnon:\t  7 kB\nmax\n")
	number, known := text.Field("rss ")
	require.True(t, known)
	require.Equal(t, 4.0, number)
	require.Equal(t, 18.0, text.Sum("rbytes=", "RssAnon:", "absent "))
	_, known = Text("max\n").Number()
	require.False(t, known)
	require.Equal(t, []int{12, 7}, Text("12\n0\n-1 7 ").PIDs())
}

func FuzzText(f *testing.F) {
	f.Add([]byte("some avg10=0.00 total=12\nfull total=99999999999999999999999\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, _ := Text(data).Field("total=")
		require.GreaterOrEqual(t, Text(data).Sum("total="), first)
	})
}
