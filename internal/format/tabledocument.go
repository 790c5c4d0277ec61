package format

import (
	"slices"
	"strings"
)

// Place says where a column's cells go when a table is read as a document.
// The zero Place leaves the column out.
type Place struct {
	Key string
	// Subkey, if set, puts the cell in a mapping under Key.
	Subkey string
	// List splits the cell at spaces and semicolons.
	List bool
}

// Document reads the rest of the table as a list of mappings, one a row, so that one
// schema serves tables, YAML and JSON. It takes a place for each column, and leaves empty cells out.
func (t *Table) Document(places []Place) (Value, error) {
	var groups [][]int // the columns of each key
	for column, place := range places {
		group := slices.IndexFunc(groups, func(columns []int) bool {
			return place.Subkey != "" && places[columns[0]].Subkey != "" && places[columns[0]].Key == place.Key
		})
		if group >= 0 {
			groups[group] = append(groups[group], column)
		} else if place.Key != "" {
			groups = append(groups, []int{column})
		}
	}
	d := &document{name: t.source.name, numerals: &t.numerals}
	all, rows := d.open(list, t.line), 0
	for range t.Rows() {
		row, keys := d.open(mapping, t.line), 0
		for _, columns := range groups {
			if slices.ContainsFunc(columns, func(column int) bool { return t.cells[column] != "" }) {
				t.addCells(d, places, columns)
				keys++
			}
		}
		d.close(row, 2*keys)
		if rows++; len(d.nodes) > MaxValues || d.text.Len() > MaxJSONBytes {
			t.Failf("a table may hold at most %d MiB and %d values", MaxJSONBytes>>20, MaxValues)
		}
	}
	d.close(all, rows)
	return Value{document: d}, t.err
}

// addCells adds one key and its value.
func (t *Table) addCells(d *document, places []Place, columns []int) {
	place, cell := places[columns[0]], t.cells[columns[0]]
	d.addScalar(t.line, []byte(place.Key))
	k, children := mapping, []string(nil)
	switch {
	case place.List:
		k, children = list, strings.Fields(strings.ReplaceAll(cell, ";", " "))
	case place.Subkey == "":
		d.addScalar(t.line, []byte(cell))
		return
	default:
		for _, column := range columns {
			if t.cells[column] != "" {
				children = append(children, places[column].Subkey, t.cells[column])
			}
		}
	}
	index := d.open(k, t.line)
	for _, child := range children {
		d.addScalar(t.line, []byte(child))
	}
	d.close(index, len(children))
}
