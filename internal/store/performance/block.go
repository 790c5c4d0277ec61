package performance

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/snugvm/snug/internal/cluster"
)

// A block holds the samples of one host and its VMs in one window of time. For each
// VM it has two fields, the name and the track.
//
// A track is a list of points, each as varints relative to the point before: the change
// in its interval, the change in its mask of known metrics, its count, and for each
// metric the change in the float32 bits of its mean. If the count is above 1,
// each mean is followed by the distance from there to the peak.

// point is one sample, or the mean and peak of several.
type point struct {
	at         int64 // Unix milliseconds
	count      uint32
	known      uint32
	mean, peak [cluster.MetricCount]float32
}

func pointOf(sample *cluster.Sample) point {
	p := point{at: sample.At.UnixMilli(), count: 1}
	for metric := range cluster.MetricCount {
		if value, known := sample.Get(metric); known {
			p.known |= 1 << metric
			p.mean[metric] = float32(value)
		}
	}
	p.peak = p.mean
	return p
}

func (p *point) has(metric cluster.Metric) bool { return p.known&(1<<metric) != 0 }

func (p *point) absorb(other *point) {
	share := float64(other.count) / (float64(p.count) + float64(other.count))
	for metric := range cluster.MetricCount {
		switch {
		case !other.has(metric):
		case p.has(metric):
			p.mean[metric] = float32(float64(p.mean[metric])*(1-share) + float64(other.mean[metric])*share)
			p.peak[metric] = max(p.peak[metric], other.peak[metric])
		default:
			p.mean[metric], p.peak[metric] = other.mean[metric], other.peak[metric]
		}
	}
	p.count += other.count
	p.known |= other.known
}

// tidy sorts points in place and drops those that were delivered twice.
func tidy(points []point) []point {
	for i := 1; i < len(points); i++ {
		if points[i].at <= points[i-1].at {
			slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.at, b.at) })
			return slices.Compact(points)
		}
	}
	return points
}

// thin merges sorted points, in place, into one for each step.
func thin(points []point, step int64) []point {
	if step == 0 {
		return points
	}
	thinned := points[:0]
	for i := range points {
		points[i].at = floor(points[i].at, step)
		if last := len(thinned) - 1; last >= 0 && thinned[last].at == points[i].at {
			thinned[last].absorb(&points[i])
		} else {
			thinned = append(thinned, points[i])
		}
	}
	return thinned
}

func floor(at, step int64) int64 { return at - at%step }

func appendTrack(track []byte, points []point) []byte {
	var at, interval int64
	var known uint32
	var means [cluster.MetricCount]uint32
	for i := range points {
		p := &points[i]
		track = binary.AppendVarint(track, p.at-at-interval)
		track = binary.AppendUvarint(track, uint64(p.known^known))
		track = binary.AppendUvarint(track, uint64(p.count))
		if i > 0 {
			interval = p.at - at
		}
		at, known = p.at, p.known
		for rest := known; rest != 0; rest &= rest - 1 {
			metric := bits.TrailingZeros32(rest)
			mean := math.Float32bits(p.mean[metric])
			track = binary.AppendVarint(track, int64(int32(mean-means[metric])))
			means[metric] = mean
			if p.count > 1 {
				track = binary.AppendUvarint(track, uint64(math.Float32bits(p.peak[metric])-mean))
			}
		}
	}
	return track
}

func appendPoints(points []point, track []byte) ([]point, error) {
	decoder := cluster.Decoder{Rest: track}
	var at, interval int64
	var known uint32
	var means [cluster.MetricCount]uint32
	for first := true; len(decoder.Rest) > 0; first = false {
		change := decoder.Varint()
		if at += interval + change; !first {
			interval += change
		}
		if known ^= uint32(decoder.Uvarint()); known>>cluster.MetricCount != 0 {
			return nil, errCorrupt
		}
		points = append(points, point{at: at, known: known, count: uint32(decoder.Uvarint())})
		p := &points[len(points)-1]
		for rest := known; rest != 0; rest &= rest - 1 {
			metric := bits.TrailingZeros32(rest)
			means[metric] += uint32(decoder.Varint())
			peak := means[metric]
			if p.count > 1 {
				peak += uint32(decoder.Uvarint())
			}
			p.mean[metric], p.peak[metric] = math.Float32frombits(means[metric]), math.Float32frombits(peak)
		}
	}
	if decoder.Failed {
		return nil, errCorrupt
	}
	return points, nil
}

// blockWriter builds one block after another.
type blockWriter struct{ block, track []byte }

func (w *blockWriter) add(vm string, points []point) {
	w.track = appendTrack(w.track[:0], points)
	w.block = cluster.AppendField(cluster.AppendField(w.block, vm), w.track)
}

func (w *blockWriter) finish() []byte {
	block := seal(w.block)
	w.block = w.block[:0]
	return block
}

// eachTrack visits the tracks of a block. A VM may have several.
func eachTrack(block []byte, visit func(vm, track []byte) error) error {
	fields, err := unseal(block)
	if err != nil {
		return err
	}
	for decoder := (cluster.Decoder{Rest: fields}); len(decoder.Rest) > 0; {
		vm, track := decoder.Field(), decoder.Field()
		if decoder.Failed {
			return errCorrupt
		}
		if err := visit(vm, track); err != nil {
			return err
		}
	}
	return nil
}

// tracks gathers the encoded tracks of several blocks by VM.
type tracks map[string][][]byte

func (t tracks) add(block []byte) error {
	return eachTrack(block, func(vm, track []byte) error {
		t[string(vm)] = append(t[string(vm)], track)
		return nil
	})
}

// merger joins tracks into blocks, reusing its room.
type merger struct {
	writer blockWriter
	points []point
}

func (m *merger) merge(gathered tracks, step int64) (block []byte, err error) {
	for _, vm := range slices.Sorted(maps.Keys(gathered)) {
		m.points = m.points[:0]
		for _, track := range gathered[vm] {
			if m.points, err = appendPoints(m.points, track); err != nil {
				return nil, err
			}
		}
		m.writer.add(vm, thin(tidy(m.points), step))
	}
	return m.writer.finish(), nil
}
