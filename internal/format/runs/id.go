package runs

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
)

// identifier names the runs of one file by their values, so that a row keeps its ID
// when the file grows or is saved another way. Equal rows are told apart by their count.
//
// Stores hold these IDs: a change to what is hashed makes users import every run again.
type identifier struct {
	seen    map[digest]int
	content []byte
}

// Gave reports whether a run got its ID from a file of this kind.
func (s Source) Gave(run *cluster.Run) bool { return strings.HasPrefix(run.ID, string(s)+"-") }

type digest [12]byte

func (i *identifier) next(source Source, run *cluster.Run, identity []string) string {
	i.content = i.content[:0]
	i.addText(run.Image)
	for _, part := range identity {
		i.addText(part)
	}
	if len(identity) == 0 || source == SourceCSV {
		i.addValues(run)
	}
	sum := sha256.Sum256(i.content)
	key := digest(sum[:])
	if i.seen == nil {
		i.seen = map[digest]int{}
	}
	i.seen[key]++
	id := string(source) + "-" + hex.EncodeToString(key[:])
	// Rows with one identity are one run, as when a trace lists a task again as cached.
	if count := i.seen[key]; count > 1 && len(identity) == 0 {
		id += "-" + strconv.Itoa(count)
	}
	return id
}

func (i *identifier) addValues(run *cluster.Run) {
	i.addText(run.HostType)
	i.addText(string(run.Outcome))
	i.content = binary.AppendVarint(i.content, run.FinishedAt.UnixMilli())
	for _, measure := range measures {
		if value, known := measure.of(run).Get(); known {
			i.addText(measure.column)
			i.addNumber(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(run.Params)) {
		i.addText(name)
		i.addText(run.Params[name].Text)
		i.addNumber(run.Params[name].Number)
	}
}

func (i *identifier) addText(text string) { i.content = append(append(i.content, text...), 0) }

func (i *identifier) addNumber(number float64) {
	i.content = binary.LittleEndian.AppendUint64(i.content, math.Float64bits(number))
}
