package format_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

func TestParseAmount(t *testing.T) {
	for unit, cases := range map[format.Unit]map[string]float64{
		format.Plain:          {"8": 8, " 0.5 ": 0.5, "1e3": 1000, "010": 10, "12345678901234567890": 12345678901234567890},
		format.Bytes:          {"4GiB": 4 << 30, "4 gib": 4 << 30, "4Gi": 4 << 30, "870MB": 870e6, "1.5KiB": 1536, "3B": 3, "2\u00a0TB": 2e12},
		format.BytesPerSecond: {"500Mbit": 62.5e6, "1Gbit/s": 125e6, "10Gbps": 1.25e9, "10Gb/s": 1.25e9, "60MB/s": 60e6, "8bps": 1},
		format.Seconds:        {"90s": 90, "2h": 7200, "3d": 259200, "1h30m": 5400, "4h 41m 19s": 16879, "250ms": 0.25, "2H": 7200},
	} {
		for text, value := range cases {
			amount, err := format.ParseAmount(text)
			require.NoError(t, err, text)
			require.Equal(t, format.Amount{Value: value, Unit: unit}, amount, text)
		}
	}
}

func TestParseAmountRefuses(t *testing.T) {
	for text, cause := range map[string]string{
		"": "not an amount", "many": "not an amount", "0x10": "unknown unit", "1,5GB": "not an amount",
		"-1": "negative", "-4GiB": "negative", "NaN": "finite", ".inf": "finite", "1e999": "finite", "1e308TB": "finite",
		"4G": "GB for powers of 1000 or GiB", "512M": "MB for powers", "10Gb": "Gbit for bits",
		"4XB": "unknown unit", "1GB 2MB": "more than one", "1h-5m": "more than one",
	} {
		_, err := format.ParseAmount(text)
		require.ErrorContains(t, err, cause, text)
	}
}

func TestADimensionTakesOnlyItsUnit(t *testing.T) {
	for dimension, text := range map[string]string{"cpu": "500m", "memory": "1Gbit", "network": "1GB"} {
		_, err := format.ParseResource(dimension, text)
		require.ErrorContains(t, err, "must be")
	}
	amount, err := format.ParseResource("video_memory", "1KiB")
	require.NoError(t, err)
	require.Equal(t, 1024.0, amount.Value)
}

func TestParseParam(t *testing.T) {
	for text, want := range map[string]cluster.Param{"2GB": {Number: 2e9}, "0": {}, "fastq": {Text: "fastq"}, "1.2.3": {Text: "1.2.3"}} {
		param, err := format.ParseParam("x", text)
		require.NoError(t, err)
		require.Equal(t, want, param)
	}
	for name, text := range map[string]string{"input_bytes": "2G", "negative": "-1", "infinite": ".inf", "empty": ""} {
		_, err := format.ParseParam(name, text)
		require.Error(t, err, name)
	}
}

func FuzzParseAmount(f *testing.F) {
	for _, seed := range []string{"4GiB", "1h 30m", "1e3Mbit/s", "-0", "5/s", "5ps"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if amount, err := format.ParseAmount(text); err == nil {
			require.True(t, amount.Value >= 0 && !math.IsInf(amount.Value, 0))
		}
	})
}
