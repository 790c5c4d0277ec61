package format

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLineBytes bounds a line of YAML or of a table, and a single value of a JSON document.
const MaxLineBytes = 1 << 20

const bufferBytes = 64 << 10

var (
	errTooLong = fmt.Errorf("a line or value is longer than %d MiB", MaxLineBytes>>20)
	errNotText = errors.New("this is not UTF-8 text: save the file as UTF-8 (from a spreadsheet, as CSV UTF-8)")
)

// Open opens a file, or standard input for "-", and unpacks one whose name ends in .gz or .tgz.
func Open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(path, ".gz") && !strings.HasSuffix(path, ".tgz") {
		return file, nil
	}
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		file.Close()
		return nil, Position{File: path}.Errorf("%w", err)
	}
	return struct {
		io.Reader
		io.Closer
	}{unpacked, file}, nil
}

// ReadFile opens a file with [Open], and returns what parse makes of it.
func ReadFile[T any](path string, parse func(name string, r io.Reader) (T, error)) (T, error) {
	file, err := Open(path)
	if err != nil {
		var nothing T
		return nothing, err
	}
	defer file.Close()
	return parse(path, file)
}

// text turns a file's bytes into UTF-8 with LF line ends. It fails once its user has read more than
// MaxLineBytes without calling advance, so an endless line is never held in memory.
type text struct {
	name    string
	decoded io.Reader
	pending int // bytes read since advance
	lines   int // line ends read

	afterReturn bool
}

func newText(name string, r io.Reader) *text {
	return &text{name: name, decoded: transform.NewReader(r, unicode.BOMOverride(encoding.UTF8Validator))}
}

func (t *text) advance() { t.pending = 0 }

func (t *text) Read(buffer []byte) (int, error) {
	if t.pending > MaxLineBytes {
		return 0, Position{t.name, t.lines + 1}.Errorf("%w", errTooLong)
	}
	n, err := t.decoded.Read(buffer)
	if nul := bytes.IndexByte(buffer[:n], 0); nul >= 0 {
		n, err = nul, errNotText
	}
	t.pending += n
	n = t.unifyLineEnds(buffer[:n])
	t.lines += bytes.Count(buffer[:n], []byte{'\n'})
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = errNotText
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = Position{t.name, t.lines + 1}.Errorf("%w", err)
		t.decoded = failedReader{errors.Unwrap(err)}
	}
	return n, err
}

// unifyLineEnds turns CRLF and CR into LF, and returns the new length.
func (t *text) unifyLineEnds(buffer []byte) (length int) {
	if !t.afterReturn && bytes.IndexByte(buffer, '\r') < 0 {
		return len(buffer)
	}
	for _, c := range buffer {
		secondHalf := t.afterReturn && c == '\n'
		if t.afterReturn = c == '\r'; t.afterReturn {
			c = '\n'
		}
		if !secondHalf {
			buffer[length] = c
			length++
		}
	}
	return length
}

// failedReader repeats an error, because a buffered reader reports each only once.
type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// EachLine calls visit with each line that is not blank, without the space around it.
// An error from visit ends the reading, and is given the line's position.
func EachLine(name string, r io.Reader, visit func(line string) error) error {
	source := newText(name, r)
	scanner := bufio.NewScanner(source)
	scanner.Buffer(nil, 4*MaxLineBytes)
	for number := 1; scanner.Scan() && scanner.Err() == nil; number++ {
		if line := strings.TrimSpace(scanner.Text()); line != "" {
			source.advance()
			if err := visit(line); err != nil {
				return Position{name, number}.Errorf("%w", err)
			}
		}
	}
	return scanner.Err()
}
