package cluster

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Maybe is a number that may be unknown, which is not the same as zero.
// The zero value is unknown, and is null in JSON.
type Maybe struct {
	value float64
	known bool
}

// Known wraps a number. One that is not finite stays unknown.
func Known(value float64) Maybe {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return Maybe{}
	}
	return Maybe{value, true}
}

// Get returns the number and whether it is known.
func (m Maybe) Get() (float64, bool) { return m.value, m.known }

// IsKnown reports whether m holds a number.
func (m Maybe) IsKnown() bool { return m.known }

// Or returns the number, or fallback if it is unknown.
func (m Maybe) Or(fallback float64) float64 {
	if m.known {
		return m.value
	}
	return fallback
}

// MarshalJSON implements [json.Marshaler].
func (m Maybe) MarshalJSON() ([]byte, error) {
	if !m.known {
		return []byte("null"), nil
	}
	return json.Marshal(m.value)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Maybe) UnmarshalJSON(data []byte) error {
	*m = Maybe{}
	if string(data) == "null" {
		return nil
	}
	value, err := strconv.ParseFloat(string(data), 64)
	*m = Known(value)
	return err
}

// Seconds is a span of time as files and the API write it.
type Seconds float64

// Duration converts s, saturating at about 146 years.
func (s Seconds) Duration() time.Duration {
	return time.Duration(min(float64(s)*float64(time.Second), 1<<62))
}

// FormatAmount writes an amount of a measured dimension for people, with its unit.
func FormatAmount(dimension string, amount float64) string {
	switch dimension {
	case Memory, Disk:
		return humanize.IBytes(uint64(max(amount, 0)))
	case Network:
		return humanize.SIWithDigits(8*amount, 1, "bit/s")
	}
	return humanize.FtoaWithDigits(amount, 2)
}
