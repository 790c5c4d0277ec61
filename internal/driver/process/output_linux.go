package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/driver"
)

// tailBytes is how much of the end of an overlong output is kept, since that is where errors are.
const tailBytes = 64 << 10

// keepOutput copies up to limit bytes, and then the tail of the rest. It reads
// to the end even if the disk is full, so that the task is never held up.
func keepOutput(file io.Writer, output io.Reader, limit int64) {
	_, _ = io.CopyN(file, output, limit)
	var tail []byte
	var skipped int
	for chunk := make([]byte, tailBytes); ; {
		size, err := output.Read(chunk)
		tail = append(tail, chunk[:size]...)
		if excess := len(tail) - tailBytes; excess > 0 {
			tail = tail[:copy(tail, tail[excess:])]
			skipped += excess
		}
		if err != nil {
			break
		}
	}
	if skipped > 0 {
		_, _ = fmt.Fprintf(file, "\n[snug: %d bytes of output were not kept]\n", skipped)
	}
	_, _ = file.Write(tail)
}

// Output implements [driver.OutputKeeper].
func (d *Driver) Output(_ context.Context, attempt cluster.Attempt, offset int64, limit int) ([]byte, error) {
	if !attempt.Valid() {
		return nil, driver.ErrNotFound
	}
	// Attempts only move from the first place to the second, so this order cannot miss one.
	file, err := os.Open(filepath.Join(d.runningDir(attempt), outputFile))
	if errors.Is(err, fs.ErrNotExist) {
		file, err = os.Open(filepath.Join(d.endedDir(attempt), outputFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, driver.ErrNotFound
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, int64(limit)))
}
