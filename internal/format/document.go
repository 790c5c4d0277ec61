package format

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// Limits on a document.
const (
	MaxYAMLBytes = 16 << 20
	MaxJSONBytes = 512 << 20
	MaxValues    = 64 << 20
	MaxItems     = 5_000_000 // in one list
	MaxDepth     = 32
	// MaxAliasBytes bounds what a YAML file's aliases add when they are written out.
	MaxAliasBytes = 64 << 20
)

var errTooDeep = fmt.Errorf("values are nested more than %d deep", MaxDepth)

type kind uint8

const (
	null kind = iota
	scalar
	list
	mapping
)

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping of keys to values"}[k]
}

// node is one value. A list is followed by its items, and a mapping by its keys and values in turn.
type node struct {
	kind kind
	line uint32
	// The text of a scalar or a null is at [start, end) of the document's. Otherwise start is the
	// number of children, and end the index of the first node after them.
	start, end uint32
}

// document is a parsed file, laid out flat so that millions of values cost two allocations.
type document struct {
	name  string
	nodes []node
	text  strings.Builder
	// numerals is set where the document comes from a table, whose numbers follow a locale.
	numerals *numerals
	err      error
}

func (d *document) addScalar(line int, text []byte) {
	start := d.text.Len()
	d.text.Grow(len(text)) // doubles, unlike Write
	d.text.Write(text)
	d.add(node{scalar, uint32(line), uint32(start), uint32(d.text.Len())})
}

// open starts a list or a mapping, which close ends.
func (d *document) open(k kind, line int) (index int) {
	d.add(node{kind: k, line: uint32(line)})
	return len(d.nodes) - 1
}

func (d *document) close(index, children int) {
	d.nodes[index].start, d.nodes[index].end = uint32(children), uint32(len(d.nodes))
}

func (d *document) add(n node) {
	if len(d.nodes) == cap(d.nodes) {
		d.nodes = slices.Grow(d.nodes, len(d.nodes))
	}
	d.nodes = append(d.nodes, n)
}

// ReadDocument parses a YAML or JSON file, and returns its top value.
func ReadDocument(path string) (Value, error) { return ReadFile(path, ParseDocument) }

// ParseDocument parses YAML or JSON. The name's ending says which; failing that, JSON starts with {".
func ParseDocument(name string, r io.Reader) (Value, error) {
	source := newText(name, r)
	buffered := bufio.NewReaderSize(source, bufferBytes)
	d := &document{name: name}
	var err error
	if isJSON(name, buffered) {
		err = d.parseJSON(buffered, source, sizeOf(r))
	} else {
		err = d.parseYAML(buffered, source)
	}
	if err == nil && (len(d.nodes) == 0 || d.nodes[0].kind == null) {
		err = Position{File: name}.Errorf("the file is empty")
	}
	return Value{document: d}, err
}

func isJSON(name string, r *bufio.Reader) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json":
		return true
	case ".yaml", ".yml":
		return false
	}
	start, _ := r.Peek(256)
	return bytes.HasPrefix(bytes.Join(bytes.Fields(start), nil), []byte(`{"`))
}

// DecodeFile reads a YAML or JSON file into target, as [Value.Decode] does.
func DecodeFile(path string, target any) error {
	root, err := ReadDocument(path)
	if err != nil {
		return err
	}
	root.Decode(target)
	return root.Err()
}
