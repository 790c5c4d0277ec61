package format

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/snugvm/snug/internal/cluster"
)

// Unit is what an amount was written in.
type Unit uint8

// The units, each named after what its amounts are converted to.
const (
	Plain Unit = iota
	Bytes
	BytesPerSecond
	Seconds
)

func (u Unit) String() string { return [...]string{"a plain number", "a size", "a rate", "a time"}[u] }

// Amount is a finite number that is not negative, in its base unit.
type Amount struct {
	Value float64
	Unit  Unit
}

var (
	numberAndUnit  = regexp.MustCompile(`^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)[\s\p{Zs}]*([A-Za-z/]+)[\s\p{Zs}]*`)
	secondsPerUnit = map[string]float64{
		"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400,
	}
)

// ParseNumber reads a finite decimal number, which may be negative.
func ParseNumber(text string) (float64, error) {
	if whole, ok := parseDigits(text); ok {
		return whole, nil
	}
	number, ok := parseFloat(text)
	switch {
	case !ok:
		return 0, fmt.Errorf("%.60q is not a number", text)
	case math.IsNaN(number) || math.IsInf(number, 0):
		return 0, fmt.Errorf("%.60q is not a finite number", text)
	}
	return number, nil
}

// parseFloat also knows YAML's spellings of infinity, so that they are refused and not taken for text.
func parseFloat(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	if err == nil {
		return number, !strings.ContainsAny(text, "xX")
	}
	switch strings.ToLower(strings.TrimLeft(text, "+-")) {
	case ".inf", ".nan":
		return math.NaN(), true
	}
	return number, math.IsInf(number, 0)
}

// ParseAmount reads a plain number, a size (4GiB, 870MB), a rate (500Mbit, 60MB/s) or a time (90s, 1h30m, 3d).
func ParseAmount(text string) (Amount, error) {
	if whole, ok := parseDigits(text); ok {
		return Amount{Value: whole}, nil
	}
	text = strings.TrimSpace(text)
	amount, err := parseSigned(text)
	if err != nil {
		return Amount{}, err
	}
	return amount, checkAmount(text, amount.Value)
}

// parseDigits is the short way for a whole number, which most amounts in a large file are.
func parseDigits(text string) (float64, bool) {
	const exactDigits = 15
	whole := 0
	for _, c := range []byte(text) {
		if c < '0' || c > '9' {
			return 0, false
		}
		whole = 10*whole + int(c-'0')
	}
	return float64(whole), text != "" && len(text) <= exactDigits
}

func checkAmount(text string, value float64) error {
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return fmt.Errorf("%.60q is not a finite number", text)
	case value < 0:
		return fmt.Errorf("%.60q is negative", text)
	}
	return nil
}

func parseSigned(text string) (Amount, error) {
	if number, ok := parseFloat(text); ok {
		return Amount{Value: number}, nil
	}
	var sum Amount
	for rest := text; ; {
		match := numberAndUnit.FindStringSubmatch(rest)
		if match == nil {
			return sum, fmt.Errorf("%.60q is not an amount such as 8, 4GiB, 500Mbit or 90s", text)
		}
		one, err := parseUnit(match[2])
		if err != nil {
			return sum, fmt.Errorf("%.60q %w", text, err)
		}
		// Only a time comes in parts, as in 1h30m.
		if rest != text && (sum.Unit != Seconds || one.Unit != Seconds || strings.ContainsAny(text, "+-")) {
			return sum, fmt.Errorf("%.60q is more than one amount", text)
		}
		number, _ := parseFloat(match[1])
		sum = Amount{sum.Value + number*one.Value, one.Unit}
		if rest = rest[len(match[0]):]; rest == "" {
			return sum, nil
		}
	}
}

// parseUnit returns the worth of one of the unit.
func parseUnit(unit string) (Amount, error) {
	// M is far more often mega than minutes.
	if seconds, ok := secondsPerUnit[strings.ToLower(unit)]; ok && unit != "M" {
		return Amount{seconds, Seconds}, nil
	}
	size, perSecond := strings.CutSuffix(unit, "/s")
	if !perSecond {
		size, perSecond = strings.CutSuffix(size, "ps")
	}
	prefix, bits := strings.CutSuffix(strings.ToLower(size), "bit")
	if !bits && perSecond && strings.HasSuffix(size, "b") {
		prefix, bits = strings.TrimSuffix(size, "b"), true
	}
	bytes, err := humanize.ParseBytes("1" + prefix)
	switch first := strings.ToUpper(unit[:1]); {
	case err != nil || size == "":
		return Amount{}, fmt.Errorf("has the unknown unit %.20q", unit)
	case bits:
		return Amount{float64(bytes) / 8, BytesPerSecond}, nil
	case len(size) == 1 && bytes > 1:
		return Amount{}, fmt.Errorf("is ambiguous: write %sB for powers of 1000 or %siB for powers of 1024", first, first)
	case size == first+"b":
		return Amount{}, fmt.Errorf("is ambiguous: write %sB for bytes or %sbit for bits", first, first)
	case perSecond:
		return Amount{float64(bytes), BytesPerSecond}, nil
	}
	return Amount{float64(bytes), Bytes}, nil
}

// ParseIn reads an amount that is plain or in the given unit.
func ParseIn(unit Unit, text string) (float64, error) {
	amount, err := ParseAmount(text)
	if err == nil && amount.Unit != Plain && amount.Unit != unit {
		return 0, fmt.Errorf("%q is %v, but must be %v", text, amount.Unit, unit)
	}
	return amount.Value, err
}

// ParseResource reads an amount of a dimension, in a unit that suits it.
func ParseResource(dimension, text string) (Amount, error) {
	amount, err := ParseAmount(text)
	if err != nil || amount.Unit == Plain {
		return amount, err
	}
	wanted := amount.Unit
	switch dimension {
	case cluster.CPU, cluster.GPU:
		wanted = Plain
	case cluster.Memory, cluster.Disk:
		wanted = Bytes
	case cluster.Network:
		wanted = BytesPerSecond
	}
	if amount.Unit != wanted {
		return amount, fmt.Errorf("%q is %v, but must be %v", text, amount.Unit, wanted)
	}
	return amount, nil
}

// Dimension returns a dimension's name, in lower case if it is one that snug measures.
func Dimension(name string) string {
	switch lower := strings.ToLower(name); lower {
	case cluster.CPU, cluster.Memory, cluster.Disk, cluster.Network, cluster.GPU:
		return lower
	}
	return name
}

// ParseParam reads a task's parameter: an amount if it is one, and otherwise text.
// One whose name ends in _bytes must be a size.
func ParseParam(name, text string) (cluster.Param, error) {
	text = strings.TrimSpace(text)
	if strings.HasSuffix(name, "_bytes") {
		bytes, err := ParseIn(Bytes, text)
		return cluster.Param{Number: bytes}, err
	}
	if amount, err := parseSigned(text); err == nil {
		return cluster.Param{Number: amount.Value}, checkAmount(text, amount.Value)
	}
	return cluster.Param{Text: text}, cluster.ValidateName(text)
}

// EpochSeconds returns seconds since 1970 from a count of either seconds or milliseconds.
func EpochSeconds(count float64) float64 {
	// As seconds this is the year 5138, and as milliseconds 1973.
	if count >= 1e11 {
		return count / 1000
	}
	return count
}
