package performance

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/cluster"
)

const (
	// pageNumbers bounds the numbers in a page of history, so that its JSON fits a message.
	pageNumbers = 28_000
	// pageWork bounds the bytes that are read for a page, so that an answer comes soon. A search counts as seekWork.
	pageWork, seekWork = 512 << 20, 4 << 10
)

// QueryError lies in what was asked, not in the store.
type QueryError struct{ error }

// History answers one page of a query.
func (s *Store) History(query cluster.SeriesQuery) (cluster.SeriesPage, error) {
	reader, err := newHistoryReader(query)
	if err != nil {
		return cluster.SeriesPage{}, QueryError{err}
	}
	err = s.db.View(reader.read)
	return reader.page, s.explain(err)
}

type historyReader struct {
	query   cluster.SeriesQuery
	wanted  span
	step    int64
	metrics []cluster.Metric
	// The page starts with the series resumeKey, at the time resumeAt.
	resumeKey []byte
	resumeAt  int64

	page          cluster.SeriesPage
	numbers, work int
	points        []point
}

func newHistoryReader(query cluster.SeriesQuery) (*historyReader, error) {
	r := &historyReader{
		query:  query,
		wanted: span{max(query.From.UnixMilli(), 0), math.MaxInt64},
		step:   query.Step.Duration().Milliseconds(),
		page:   cluster.SeriesPage{Series: []cluster.Series{}},
	}
	if !query.Until.IsZero() {
		r.wanted.until = query.Until.UnixMilli()
	}
	if r.step < 0 || r.step > 366*day {
		return nil, fmt.Errorf("the step must be between 0 and a year, but is %v s", query.Step)
	}
	for _, name := range query.Metrics {
		if _, err := cluster.ParseMetric(name); err != nil {
			return nil, err
		}
	}
	for metric := range cluster.MetricCount {
		if len(query.Metrics) == 0 || slices.Contains(query.Metrics, metric.String()) {
			r.metrics = append(r.metrics, metric)
		}
	}
	if query.Cursor != "" {
		cursor, err := base64.RawURLEncoding.DecodeString(query.Cursor)
		if err != nil || len(cursor) <= 8 {
			return nil, errors.New("the cursor is not one that an earlier page gave")
		}
		r.resumeAt, r.resumeKey = number(cursor), cursor[8:]
	}
	return r, nil
}

func (r *historyReader) read(tx *bolt.Tx) error {
	var prefix []byte
	switch {
	case r.query.Host != "":
		prefix = appendSeriesKey(nil, r.query.VM, r.query.Host)
	case r.query.VM != "":
		prefix = appendName(nil, r.query.VM)
	}
	start := prefix
	if r.resumeKey != nil {
		start = r.resumeKey
	}
	cursor := tx.Bucket(seriesBucket).Cursor()
	for key, value := cursor.Seek(start); key != nil && bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
		stored := spanOf(value)
		left := span{max(stored.from, r.wanted.from), min(stored.until, r.wanted.until)}
		if bytes.Equal(key, r.resumeKey) {
			left.from = max(left.from, r.resumeAt)
		}
		stopped, err := r.readSeries(tx, key, left)
		if err != nil {
			return err
		}
		if stopped < left.until {
			r.page.Next = base64.RawURLEncoding.EncodeToString(append(appendNumber(nil, stopped), key...))
			break
		}
	}
	return nil
}

// readSeries adds the points of a series to the page until that is full, and returns the time at which it stopped.
func (r *historyReader) readSeries(tx *bolt.Tx, key []byte, left span) (stopped int64, err error) {
	vm, rest := cutName(key)
	host, _ := cutName(rest)
	// Stretches end between steps, so that no step is split.
	stretch := 6 * hour
	if r.step > 0 {
		stretch = floor(stretch, r.step) + r.step
	}
	var points []point
	room := (pageNumbers - r.numbers - seriesNumbers) / (2*len(r.metrics) + timeNumbers)
	for left.from < left.until && len(points) < room && r.work < pageWork {
		until := min(floor(left.from, stretch)+stretch, left.until)
		if err := r.load(tx, vm, host, span{left.from, until}); err != nil {
			return 0, err
		}
		points = append(points, thin(r.points, r.step)...)
		left.from = until
	}
	if room > 0 && len(points) > room {
		// Points that share a time stay together.
		left.from = max(points[room].at, points[0].at+1)
		points = slices.DeleteFunc(points[:room], func(p point) bool { return p.at >= left.from })
	}
	if len(points) > 0 {
		r.add(cluster.Series{Host: host, VM: vm}, points)
	}
	return left.from, nil
}

// load leaves the series' points within a span in r.points, in order.
func (r *historyReader) load(tx *bolt.Tx, vm, host string, within span) error {
	r.points = r.points[:0]
	for level := hours; level >= arrivals; level-- {
		for _, block := range shelfOf(tx, level).blocks(host, within.from, within.until) {
			r.work += len(block)
			err := eachTrack(block, func(name, track []byte) (err error) {
				if string(name) == vm {
					r.points, err = appendPoints(r.points, track)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	r.work += seekWork
	r.points = tidy(slices.DeleteFunc(r.points, func(p point) bool { return p.at < within.from || p.at >= within.until }))
	return nil
}

// What the keys of a series and the time of a point take in JSON, counted in numbers.
const seriesNumbers, timeNumbers = 24, 2

func (r *historyReader) add(series cluster.Series, points []point) {
	series.Mean, series.Peak = map[string][]cluster.Maybe{}, map[string][]cluster.Maybe{}
	var known point
	for i := range points {
		series.Times = append(series.Times, time.UnixMilli(points[i].at).UTC())
		known.known |= points[i].known
	}
	for _, metric := range r.metrics {
		if !known.has(metric) {
			continue
		}
		mean, peak := make([]cluster.Maybe, len(points)), make([]cluster.Maybe, len(points))
		for i := range points {
			if p := &points[i]; p.has(metric) {
				mean[i], peak[i] = cluster.Known(float64(p.mean[metric])), cluster.Known(float64(p.peak[metric]))
			}
		}
		series.Mean[metric.String()], series.Peak[metric.String()] = mean, peak
	}
	r.numbers += seriesNumbers + (len(series.Host)+len(series.VM))/4 + len(points)*(2*len(series.Mean)+timeNumbers)
	r.page.Series = append(r.page.Series, series)
}
