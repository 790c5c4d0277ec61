package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"
)

// MaxBatchSamples is the most samples in one batch. So many fit a NATS message whatever their names.
const MaxBatchSamples = 1500

// batchFormat is the first byte of an encoded batch. In format 1 the monitor,
// incarnation, counter and number of samples follow, and then for each sample its
// host (empty if as before), VM, milliseconds since the sample before, a mask of
// the known metrics and a float32 for each. Integers and lengths are varints.
const batchFormat = 1

// MarshalBinary encodes the batch, with times to the millisecond and values as
// float32. A value that is not finite in that form becomes unknown.
func (b Batch) MarshalBinary() ([]byte, error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	data := append(make([]byte, 0, 64+80*len(b.Samples)), batchFormat)
	data = AppendField(data, b.Monitor)
	data = binary.AppendUvarint(data, b.Incarnation)
	data = binary.AppendUvarint(data, b.Counter)
	data = binary.AppendUvarint(data, uint64(len(b.Samples)))
	var host string
	var at int64
	for i := range b.Samples {
		sample := &b.Samples[i]
		if sample.Host == host {
			data = AppendField(data, "")
		} else {
			data = AppendField(data, sample.Host)
		}
		data = AppendField(data, sample.VM)
		data = binary.AppendVarint(data, sample.At.UnixMilli()-at)
		data = sample.appendTo(data)
		host, at = sample.Host, sample.At.UnixMilli()
	}
	return data, nil
}

// UnmarshalBinary is the inverse of [Batch.MarshalBinary]. It reuses the room in b.Samples.
func (b *Batch) UnmarshalBinary(data []byte) error {
	if len(data) == 0 || data[0] != batchFormat {
		return fmt.Errorf("the batch is not in format %d: it is damaged, or from a newer snug", batchFormat)
	}
	decoder := Decoder{Rest: data[1:]}
	b.Monitor, b.Incarnation, b.Counter = string(decoder.Field()), decoder.Uvarint(), decoder.Uvarint()
	count := decoder.Uvarint()
	if count > MaxBatchSamples {
		return errTooManySamples
	}
	b.Samples = slices.Grow(b.Samples[:0], int(count))[:count]
	var host string
	var at int64
	for i := range b.Samples {
		if name := decoder.Field(); len(name) > 0 {
			host = string(name)
		}
		vm := string(decoder.Field())
		at += decoder.Varint()
		b.Samples[i] = Sample{Host: host, VM: vm, At: time.UnixMilli(at).UTC()}
		b.Samples[i].decode(&decoder)
	}
	if decoder.Failed || len(decoder.Rest) > 0 {
		return errors.New("the batch is damaged")
	}
	return b.validate()
}

var errTooManySamples = fmt.Errorf("a batch holds at most %d samples", MaxBatchSamples)

func (b Batch) validate() error {
	if len(b.Samples) > MaxBatchSamples {
		return errTooManySamples
	}
	if err := ValidateName(b.Monitor); err != nil {
		return fmt.Errorf("a batch's monitor %w", err)
	}
	for i := range b.Samples {
		sample := &b.Samples[i]
		if i == 0 || sample.Host != b.Samples[i-1].Host {
			if err := ValidateName(sample.Host); err != nil {
				return fmt.Errorf("a sample's host %w", err)
			}
		}
		if sample.VM != "" {
			if err := ValidateName(sample.VM); err != nil {
				return fmt.Errorf("a sample's VM %w", err)
			}
		}
	}
	return nil
}

func fitsFloat32(value float64) bool { return math.Abs(value) <= math.MaxFloat32 }

func (v *Values) appendTo(data []byte) []byte {
	known := v.known
	for metric := range MetricCount {
		if !fitsFloat32(v.numbers[metric]) {
			known &^= 1 << metric
		}
	}
	data = binary.AppendUvarint(data, uint64(known))
	for ; known != 0; known &= known - 1 {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(v.numbers[bits.TrailingZeros32(known)])))
	}
	return data
}

// decode skips metrics that only a newer monitor knows.
func (v *Values) decode(decoder *Decoder) {
	for known := decoder.Uvarint(); known != 0; known &= known - 1 {
		metric, value := Metric(bits.TrailingZeros64(known)), float64(decoder.float32())
		if metric < MetricCount && fitsFloat32(value) {
			v.Set(metric, value)
		}
	}
}

// AppendField appends a field after its length, for [Decoder.Field].
func AppendField[T string | []byte](data []byte, field T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(field))), field...)
}

// Decoder reads the binary forms of samples. Past a fault it returns zeros, so a caller checks Failed once.
type Decoder struct {
	Rest   []byte
	Failed bool
}

func (d *Decoder) fail() { d.Rest, d.Failed = nil, true }

// Uvarint reads what [binary.AppendUvarint] wrote.
func (d *Decoder) Uvarint() uint64 {
	value, size := binary.Uvarint(d.Rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.Rest = d.Rest[size:]
	return value
}

// Varint reads what [binary.AppendVarint] wrote.
func (d *Decoder) Varint() int64 {
	zigzag := d.Uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Field reads what [AppendField] wrote, without copying it.
func (d *Decoder) Field() []byte { return d.take(d.Uvarint()) }

func (d *Decoder) float32() float32 {
	field := d.take(4)
	if d.Failed {
		return 0
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(field))
}

func (d *Decoder) take(size uint64) []byte {
	if size > uint64(len(d.Rest)) {
		d.fail()
		return nil
	}
	field := d.Rest[:size]
	d.Rest = d.Rest[size:]
	return field
}
