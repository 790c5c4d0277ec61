package format

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
)

// Value is a place in a document. The zero Value stands for a key that is not there.
//
// Its methods return no errors: one that fails returns a zero, and the document
// keeps the first failure for [Value.Err]. So a reader checks once, at its end.
// Text that a Value returns shares the document's memory.
type Value struct {
	document *document
	index    uint32
	key      uint32 // index of the nearest key above it, for messages; 0 is none
}

func (v Value) node() node {
	if v.document == nil {
		return node{}
	}
	return v.document.nodes[v.index]
}

// IsSet reports whether the value is there and not null.
func (v Value) IsSet() bool { return v.node().kind != null }

// IsList reports whether the value is a list.
func (v Value) IsList() bool { return v.node().kind == list }

// IsMapping reports whether the value is a mapping.
func (v Value) IsMapping() bool { return v.node().kind == mapping }

// Position returns where the value starts. The value must not be the zero Value.
func (v Value) Position() Position { return Position{v.document.name, int(v.node().line)} }

// Err returns the first failure anywhere in the value's document.
func (v Value) Err() error {
	if v.document == nil {
		return nil
	}
	return v.document.err
}

// Fail records an error, unless it is nil, with the value's line and key.
func (v Value) Fail(err error) {
	if err == nil || v.Err() != nil {
		return
	}
	if v.key != 0 {
		err = fmt.Errorf("%.60s: %w", Value{v.document, v.key, 0}.Text(), err)
	}
	v.document.err = &Error{v.Position(), err}
}

// Failf is [Value.Fail] with a formatted message.
func (v Value) Failf(message string, arguments ...any) { v.Fail(fmt.Errorf(message, arguments...)) }

// expect reports whether the value is of the kind, and fails if it is of another.
func (v Value) expect(wanted kind) bool {
	got := v.node().kind
	if got != wanted && got != null {
		v.Failf("expected %v, but found %v", wanted, got)
	}
	return got == wanted
}

// after returns the index that follows the value and all that it holds.
func (v Value) after() uint32 {
	if n := v.node(); n.kind >= list {
		return n.end
	}
	return v.index + 1
}

// Len returns the number of a list's items or a mapping's keys.
func (v Value) Len() int {
	switch n := v.node(); n.kind {
	case list:
		return int(n.start)
	case mapping:
		return int(n.start / 2)
	default:
		return 0
	}
}

// Items yields a list's items, until the document has failed.
func (v Value) Items() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		if !v.expect(list) {
			return
		}
		item := Value{v.document, v.index + 1, v.key}
		for i := range v.Len() {
			if v.Err() != nil || !yield(i, item) {
				return
			}
			item.index = item.after()
		}
	}
}

// Entries yields a mapping's keys and values in order, until the document has failed. It refuses a repeated key.
func (v Value) Entries() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !v.expect(mapping) {
			return
		}
		var seen keySet
		key := Value{v.document, v.index + 1, v.key}
		for range v.Len() {
			name := strings.TrimSpace(key.Text())
			if !seen.add(name) {
				key.Failf("the key %.60q comes twice", name)
			}
			value := Value{v.document, key.after(), key.index}
			if v.Err() != nil || !yield(name, value) {
				return
			}
			key.index = value.after()
		}
	}
}

// keySet allocates nothing for the few keys that most mappings have.
type keySet struct {
	few   [12]string
	count int
	many  map[string]bool
}

func (s *keySet) add(key string) (added bool) {
	if slices.Contains(s.few[:s.count], key) {
		return false
	}
	if s.count < len(s.few) {
		s.few[s.count] = key
		s.count++
		return true
	}
	if s.many == nil {
		s.many = map[string]bool{}
	}
	added = !s.many[key]
	s.many[key] = true
	return added
}

// At returns the best place to report an error about a key: its value or, without one, the mapping.
func (v Value) At(key string) Value { return cmp.Or(v.Get(key), v) }

// Get returns the value under a mapping's key, or the zero Value.
func (v Value) Get(key string) Value {
	if !v.IsMapping() {
		return Value{}
	}
	name := Value{v.document, v.index + 1, v.key}
	for range v.Len() {
		value := Value{v.document, name.after(), name.index}
		if strings.TrimSpace(name.Text()) == key {
			return value
		}
		name.index = value.after()
	}
	return Value{}
}

// Text returns a single value as it was written, so 010 and 1.50 stay as they are.
func (v Value) Text() string {
	if v.document == nil {
		return ""
	}
	n := &v.document.nodes[v.index]
	if n.kind >= list {
		v.expect(scalar)
		return ""
	}
	return v.document.text.String()[n.start:n.end]
}

// numeral returns the text with a decimal point and no grouping.
func (v Value) numeral() string {
	text := strings.TrimSpace(v.Text())
	if v.document != nil && v.document.numerals != nil {
		var err error
		text, err = v.document.numerals.normalise(text)
		v.Fail(err)
	}
	return text
}

// parsed applies parse to a value that is there.
func parsed[T any](v Value, parse func(string) (T, error)) (result T) {
	if v.document != nil {
		var err error
		result, err = parse(v.numeral())
		v.Fail(err)
	}
	return result
}

// Number returns a plain number that is finite and not negative.
func (v Value) Number() float64 { return v.In(Plain) }

// In returns an amount that is plain or in the unit.
func (v Value) In(unit Unit) float64 {
	return parsed(v, func(text string) (float64, error) { return ParseIn(unit, text) })
}

// Resource returns an amount of a dimension.
func (v Value) Resource(dimension string) Amount {
	return parsed(v, func(text string) (Amount, error) { return ParseResource(dimension, text) })
}

// Int returns a whole number, which may be negative.
func (v Value) Int() int {
	const largest = 1 << 53
	number := parsed(v, ParseNumber)
	switch {
	case number != math.Trunc(number):
		v.Failf("%.60s is not a whole number", v.Text())
	case math.Abs(number) > largest:
		v.Failf("%.60s is too large", v.Text())
	default:
		return int(number)
	}
	return 0
}

// Bool reads true, yes, on or 1, and their opposites, in any letter case.
func (v Value) Bool() bool {
	switch strings.ToLower(strings.TrimSpace(v.Text())) {
	case "true", "yes", "y", "on", "1":
		return true
	case "false", "no", "n", "off", "0", "":
	default:
		v.Failf("%.60q is neither true nor false", v.Text())
	}
	return false
}

// Resources returns a mapping of dimensions to amounts.
func (v Value) Resources() cluster.Resources {
	resources := make(cluster.Resources, v.Len())
	for name, value := range v.Entries() {
		dimension := Dimension(name)
		if _, twice := resources[dimension]; twice {
			value.Failf("the dimension comes twice")
		}
		resources[dimension] = value.Resource(dimension).Value
	}
	return resources
}
