package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"
)

// sizeOf returns a file's size, or 0 for a stream.
func sizeOf(r io.Reader) int {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil {
			return int(info.Size())
		}
	}
	return 0
}

// lineCounter turns the offsets that the JSON decoder reports into lines.
type lineCounter struct {
	reader io.Reader
	read   int64
	ends   []int64 // offsets of the line ends that have been read and not passed
	passed int
}

func (c *lineCounter) Read(buffer []byte) (int, error) {
	n, err := c.reader.Read(buffer)
	for at := 0; ; at++ {
		next := bytes.IndexByte(buffer[at:n], '\n')
		if next < 0 {
			break
		}
		at += next
		c.ends = append(c.ends, c.read+int64(at))
	}
	c.read += int64(n)
	return n, err
}

// lineAt takes offsets in ascending order.
func (c *lineCounter) lineAt(offset int64) int {
	for len(c.ends) > 0 && c.ends[0] < offset {
		c.ends = c.ends[1:]
		c.passed++
	}
	return c.passed + 1
}

type jsonParser struct {
	*document
	decoder  *jsontext.Decoder
	lines    lineCounter
	source   *text
	unquoted []byte
}

func (d *document) parseJSON(r io.Reader, source *text, size int) error {
	if size > MaxJSONBytes {
		return d.tooLarge(0)
	}
	// Room that is never written to costs no memory, and growing would.
	d.text.Grow(size)
	d.nodes = make([]node, 0, min(size/2+1, MaxValues)) // a value and its comma take two bytes or more

	p := jsonParser{document: d, lines: lineCounter{reader: r}, source: source}
	// A key that comes twice is refused later, for YAML and JSON alike.
	p.decoder = jsontext.NewDecoder(&p.lines, jsontext.AllowDuplicateNames(true))
	err := p.parse(p.decoder.PeekKind())
	if err == nil {
		if _, err = p.decoder.ReadToken(); err == nil {
			return Position{d.name, p.line()}.Errorf("more follows the end of the JSON document")
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if located, ok := errors.AsType[*Error](err); ok {
		return located
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return Position{d.name, p.lines.lineAt(syntax.ByteOffset)}.Errorf("invalid JSON: %w", syntax.Err)
	}
	return Position{d.name, p.line()}.Errorf("%w", err)
}

func (d *document) tooLarge(line int) error {
	return Position{d.name, line}.Errorf("a JSON file may hold at most %d MiB and %d values", MaxJSONBytes>>20, MaxValues)
}

func (p *jsonParser) line() int { return p.lines.lineAt(p.decoder.InputOffset()) }

func (p *jsonParser) parse(next jsontext.Kind) error {
	p.source.advance()
	if len(p.nodes) >= MaxValues || p.lines.read > MaxJSONBytes {
		return p.tooLarge(p.line())
	}
	switch next {
	case '{':
		return p.parseChildren(mapping, '}')
	case '[':
		return p.parseChildren(list, ']')
	}
	raw, err := p.decoder.ReadValue()
	switch {
	case err != nil:
		return err
	case next == 'n':
		p.open(null, p.line())
		return nil
	case next == '"' && bytes.IndexByte(raw, '\\') < 0:
		raw = raw[1 : len(raw)-1]
	case next == '"':
		p.unquoted, err = jsontext.AppendUnquote(p.unquoted[:0], raw)
		raw = p.unquoted
	}
	p.addScalar(p.line(), raw)
	return err
}

func (p *jsonParser) parseChildren(k kind, closing jsontext.Kind) error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	if p.decoder.StackDepth() > MaxDepth {
		return errTooDeep
	}
	index, children := p.open(k, p.line()), 0
	for next := p.decoder.PeekKind(); next != closing; next = p.decoder.PeekKind() {
		if err := p.parse(next); err != nil {
			return err
		}
		if children++; children > MaxItems {
			return fmt.Errorf("a list or mapping holds more than %d items", MaxItems)
		}
	}
	p.close(index, children)
	_, err := p.decoder.ReadToken()
	return err
}
