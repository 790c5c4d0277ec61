package performance

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/snugvm/snug/internal/cluster"
)

// AddRuns commits the runs whose IDs are not stored yet, and reports for each run whether it was one of them.
func (s *Store) AddRuns(runs []cluster.Run) (added []bool, err error) {
	added = make([]bool, len(runs))
	err = s.db.Update(func(tx *bolt.Tx) error {
		stored, ids := tx.Bucket(runsBucket), tx.Bucket(runIDsBucket)
		stored.FillPercent = 1
		var record []byte
		for i := range runs {
			id := runID(&runs[i])
			if added[i] = ids.Get(id) == nil; !added[i] {
				continue
			}
			sequence, err := stored.NextSequence()
			key := appendNumber(nil, int64(sequence))
			record = appendRun(record[:0], &runs[i])
			if err = errors.Join(err, stored.Put(key, seal(record)), ids.Put(id, key)); err != nil {
				return err
			}
		}
		if !slices.Contains(added, true) {
			return errIdle
		}
		return nil
	})
	if err != nil && !errors.Is(err, errIdle) {
		return nil, err
	}
	return added, nil
}

// runID includes the image, since two users' files may both number their runs from 1.
func runID(run *cluster.Run) []byte { return appendName(appendName(nil, run.Image), run.ID) }

// EachRun visits the runs in the order in which they were added, until visit returns false.
// Sequences count from 1, and it starts with the one that follows after.
func (s *Store) EachRun(after uint64, visit func(sequence uint64, run cluster.Run) bool) error {
	return s.explain(s.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(runsBucket).Cursor()
		for key, value := cursor.Seek(appendNumber(nil, int64(after+1))); key != nil; key, value = cursor.Next() {
			run, err := decodeRun(value)
			if err != nil || !visit(uint64(number(key)), run) {
				return err
			}
		}
		return nil
	}))
}

func checkRunIDs(tx *bolt.Tx) error {
	stored, ids := tx.Bucket(runsBucket), tx.Bucket(runIDsBucket)
	if count := stored.Stats().KeyN; count != int(stored.Sequence()) || count != ids.Stats().KeyN {
		return fmt.Errorf("of %d runs, %d are left, with %d IDs", stored.Sequence(), count, ids.Stats().KeyN)
	}
	return stored.ForEach(func(key, value []byte) error {
		run, err := decodeRun(value)
		if err == nil && !bytes.Equal(ids.Get(runID(&run)), key) {
			err = fmt.Errorf("the run %q is not in the index", run.ID)
		}
		return err
	})
}

// amounts lists a run's numbers in their stored order, so add only at the end.
func amounts(run *cluster.Run) [11]*cluster.Maybe {
	used := &run.Used
	return [...]*cluster.Maybe{
		&run.RequestedMemoryBytes, &used.RuntimeSeconds, &used.CPUSeconds, &used.PeakCPU, &used.PeakMemoryBytes,
		&used.DiskReadBytes, &used.DiskWriteBytes, &used.DiskOperations, &used.NetworkBytes, &used.CacheReferences,
		&used.CPUWaitSeconds,
	}
}

// appendRun writes a run in a binary form, since the agent reads every run at its start and JSON takes several times as long.
func appendRun(record []byte, run *cluster.Run) []byte {
	for _, text := range []string{run.ID, string(run.Category), run.Image, run.HostType, string(run.Outcome)} {
		record = cluster.AppendField(record, text)
	}
	record = binary.AppendVarint(record, run.FinishedAt.Unix())
	record = binary.AppendVarint(record, int64(run.FinishedAt.Nanosecond()))
	record = binary.AppendUvarint(record, uint64(len(run.Params)))
	for _, name := range slices.Sorted(maps.Keys(run.Params)) {
		record = cluster.AppendField(cluster.AppendField(record, name), run.Params[name].Text)
		record = appendFloat(record, run.Params[name].Number)
	}
	for i, amount := range amounts(run) {
		if value, known := amount.Get(); known {
			record = appendFloat(binary.AppendUvarint(record, uint64(i)), value)
		}
	}
	return record
}

func decodeRun(sealed []byte) (run cluster.Run, err error) {
	record, err := unseal(sealed)
	if err != nil {
		return run, err
	}
	decoder := cluster.Decoder{Rest: record}
	text := func() string { return string(decoder.Field()) }
	float := func() float64 { return math.Float64frombits(bits.ReverseBytes64(decoder.Uvarint())) }
	run.ID, run.Category, run.Image, run.HostType, run.Outcome = text(), cluster.Category(text()), text(), text(), cluster.Outcome(text())
	run.FinishedAt = time.Unix(decoder.Varint(), decoder.Varint()).UTC()
	for count := decoder.Uvarint(); count > 0 && !decoder.Failed; count-- {
		if run.Params == nil {
			run.Params = cluster.Params{}
		}
		name := text()
		run.Params[name] = cluster.Param{Text: text(), Number: float()}
	}
	for amounts := amounts(&run); len(decoder.Rest) > 0; {
		i := decoder.Uvarint()
		if i >= uint64(len(amounts)) {
			return run, errCorrupt
		}
		*amounts[i] = cluster.Known(float())
	}
	if decoder.Failed {
		return run, errCorrupt
	}
	return run, nil
}

// appendFloat puts the exponent in the low byte, so that round numbers are short.
func appendFloat(record []byte, value float64) []byte {
	return binary.AppendUvarint(record, bits.ReverseBytes64(math.Float64bits(value)))
}
