package probe

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/snugvm/snug/internal/cluster"
)

// Files reads the kernel's counter files, and keeps each one open: reading it
// again costs a quarter of opening it. The zero value is ready.
type Files struct {
	descriptors map[string]int
	buffer      []byte
}

// Read returns a file's text, which is valid until the next call, or nil if it cannot be read.
func (f *Files) Read(path string) Text {
	descriptor, tried := f.descriptors[path]
	if !tried {
		if f.descriptors == nil {
			f.descriptors, f.buffer = make(map[string]int), make([]byte, 4096)
		}
		var err error
		if descriptor, err = unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return nil
		}
		f.descriptors[path] = descriptor
	}
	for {
		size, err := unix.Pread(descriptor, f.buffer, 0)
		if err != nil {
			return nil
		}
		if size < len(f.buffer) {
			return f.buffer[:size]
		}
		f.buffer = make([]byte, 2*size)
	}
}

// Close closes the files.
func (f *Files) Close() {
	for _, descriptor := range f.descriptors {
		_ = unix.Close(descriptor)
	}
	*f = Files{}
}

// Text is the content of a counter file.
type Text []byte

// ReadText reads a counter file once. It returns nil if the file cannot be read.
func ReadText(path string) Text {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	return text
}

// Number returns the whole number that the text starts with.
func (t Text) Number() (float64, bool) {
	t = bytes.TrimLeft(t, " \t")
	end := 0
	for end < len(t) && '0' <= t[end] && t[end] <= '9' {
		end++
	}
	if end == 0 {
		return 0, false
	}
	number, err := strconv.ParseUint(string(t[:end]), 10, 64)
	return float64(number), err == nil
}

// after returns what follows the first word that starts with key.
func (t Text) after(key string) (Text, bool) {
	for from := 0; ; from++ {
		found := bytes.Index(t[from:], []byte(key))
		if found < 0 {
			return nil, false
		}
		if from += found; from == 0 || strings.IndexByte(" \n", t[from-1]) >= 0 {
			return t[from+len(key):], true
		}
	}
}

// Field returns the number after a key, which includes its separator: "anon " or "total=".
func (t Text) Field(key string) (float64, bool) {
	rest, _ := t.after(key)
	return rest.Number()
}

// Sum adds up the numbers after every appearance of the keys.
func (t Text) Sum(keys ...string) (sum float64) {
	for _, key := range keys {
		for rest, found := t.after(key); found; rest, found = rest.after(key) {
			number, _ := rest.Number()
			sum += number
		}
	}
	return sum
}

// SetPressure records the seconds for which some task stalled, from a pressure stall file.
func SetPressure(totals *cluster.Values, metric cluster.Metric, text Text) {
	if microseconds, known := text.Field("total="); known {
		totals.Set(metric, microseconds/1e6)
	}
}

// PIDs returns the process numbers that the text lists.
func (t Text) PIDs() (pids []int) {
	for word := range bytes.FieldsSeq(t) {
		// A process in another namespace is listed as 0, which kill takes for "my own group".
		if pid, err := strconv.Atoi(string(word)); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}
