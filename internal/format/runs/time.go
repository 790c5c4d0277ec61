package runs

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

// timeLayouts are the spellings in which day and month cannot be mistaken for each other.
var timeLayouts = func() (layouts []string) {
	for _, date := range []string{"2006-1-2", "2006/1/2", "2.1.2006", "2 Jan 2006", "2-Jan-2006", "Jan 2, 2006", "2 January 2006", "January 2, 2006"} {
		for _, clock := range []string{
			"T15:04:05Z07:00", " 15:04:05", "T15:04:05", " 15:04:05Z07:00", "T15:04:05Z0700", " 15:04:05 Z0700", " 15:04:05Z07",
			" 15:04:05 UTC", " 15:04", "T15:04", " 3:04:05 PM", " 3:04 PM", "",
		} {
			layouts = append(layouts, date+clock)
		}
	}
	return layouts
}()

// moment reads a date and time, which is UTC unless it says otherwise, or seconds or milliseconds since 1970.
func (r *reader) moment(column int) time.Time {
	const (
		earliest = 1e8 // 1973; anything less is a spreadsheet's count of days
		latest   = 1e14
	)
	cell := r.Cell(column)
	if isUnknown(cell) || strings.EqualFold(cell, "unknown") || strings.EqualFold(cell, "none") {
		return time.Time{}
	}
	if at, err := time.Parse(timeLayouts[r.layout], cell); err == nil {
		return at.UTC()
	}
	if since, err := strconv.ParseFloat(r.Numeral(column), 64); err == nil && since >= earliest && since < latest {
		return time.UnixMilli(int64(math.Round(1000 * format.EpochSeconds(since)))).UTC()
	}
	for i, layout := range timeLayouts {
		if at, err := time.Parse(layout, cell); err == nil {
			r.layout = i
			return at.UTC()
		}
	}
	r.Check(column, fmt.Errorf("%.60q is not a date that reads only one way: write it as in 2024-01-31 14:05:00", cell))
	return time.Time{}
}

// after returns the zero time unless both the start and the span are known.
func after(start time.Time, seconds cluster.Maybe) time.Time {
	span, known := seconds.Get()
	if start.IsZero() || !known {
		return time.Time{}
	}
	return start.Add(cluster.Seconds(span).Duration()).Round(time.Millisecond)
}

var clockSpan = regexp.MustCompile(`^(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+(?:[.,]\d+)?)$`)

// parseClock reads [[days-]hours:]minutes:seconds, and otherwise seconds.
func parseClock(text string) (float64, error) {
	match := clockSpan.FindStringSubmatch(text)
	if match == nil {
		return parseSeconds(text)
	}
	var seconds float64
	for i, worth := range []float64{86400, 3600, 60, 1} {
		part, _ := strconv.ParseFloat(strings.Replace(match[i+1], ",", ".", 1), 64) // one left out is 0
		seconds += part * worth
	}
	return seconds, nil
}
