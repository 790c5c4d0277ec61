package format

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Limits on a table.
const (
	MaxColumns    = 1024
	maxTitleLines = 30
)

// Table reads rows of cells as a program or a spreadsheet saved them. Like a
// [Value], it keeps its first failure for [Table.Err], and ends its rows there.
type Table struct {
	// Header holds the columns' names as written, and Columns as [ColumnName] spells them.
	Header, Columns []string

	source   *text
	next     func() (cells []string, line int, err error)
	cells    []string
	written  []string // the cells before cleaning
	line     int
	numerals numerals
	err      error
}

// ColumnName spells a heading in lower case, with underscores between its words.
func ColumnName(heading string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(heading), "-", " ")), "_")
}

// NewTable finds the header and the separator: of the first lines and of comma, semicolon,
// tab and bar, those that give most of the known columns.
func NewTable(name string, r io.Reader, known []string) (*Table, error) {
	t := &Table{source: newText(name, r)}
	buffered := bufio.NewReaderSize(t.source, bufferBytes)
	start, err := buffered.Peek(bufferBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	header := findHeader(string(start), known)
	switch {
	case len(strings.TrimSpace(string(start))) == 0:
		return nil, Position{File: name}.Errorf("the file is empty")
	case header.matches == 0:
		return nil, Position{name, 1}.Errorf("found no header with columns such as %s", strings.Join(known[:min(len(known), 4)], ", "))
	case len(header.cells) > MaxColumns || header.end == bufferBytes:
		return nil, Position{name, header.line}.Errorf("a header has at most %d columns and %d KiB", MaxColumns, bufferBytes>>10)
	}
	_, _ = buffered.Discard(header.end) // it has been peeked at
	t.line, t.numerals.semicolons = header.line, header.separator == ';'
	for _, cell := range header.cells {
		t.Header, t.Columns = append(t.Header, cleanCell(cell)), append(t.Columns, ColumnName(cell))
	}
	if header.separator == '|' && !header.quoted {
		t.next = unquotedRows(buffered, header)
	} else {
		t.next = t.quotedRows(buffered, header)
	}
	return t, nil
}

type header struct {
	cells     []string
	separator rune
	quoted    bool
	matches   int
	line, end int // its number, and the offset after it
}

func findHeader(start string, known []string) (best header) {
	number, end, tried := 0, 0, 0
	for line := range strings.Lines(start) {
		number, end = number+1, end+len(line)
		if strings.TrimSpace(line) == "" {
			continue
		}
		for _, separator := range ",;\t|" {
			cells, _ := newCSV(strings.NewReader(line), separator).Read()
			matches := 0
			for _, cell := range cells {
				if slices.Contains(known, ColumnName(cell)) {
					matches++
				}
			}
			if matches > best.matches {
				best = header{cells, separator, strings.Contains(line, `"`), matches, number, end}
			}
		}
		if tried++; tried > maxTitleLines {
			break
		}
	}
	return best
}

func newCSV(r io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.FieldsPerRecord = separator, -1
	reader.LazyQuotes, reader.ReuseRecord, reader.TrimLeadingSpace = true, true, separator != '\t'
	return reader
}

func (t *Table) quotedRows(r io.Reader, h header) func() ([]string, int, error) {
	reader := newCSV(r, h.separator)
	return func() ([]string, int, error) {
		cells, err := reader.Read()
		if err != nil {
			return nil, 0, err
		}
		line, _ := reader.FieldPos(0)
		line += h.line
		for _, cell := range cells {
			// A cell may span lines, but one that holds a row's worth of separators has swallowed rows.
			if strings.Contains(cell, "\n") && strings.Count(cell, string(h.separator)) >= len(h.cells)-1 {
				return nil, 0, Position{t.source.name, line}.Errorf("a quotation mark is not closed")
			}
		}
		return cells, line, nil
	}
}

// unquotedRows reads what sacct writes: it quotes nothing, so its last cell may hold anything.
func unquotedRows(r *bufio.Reader, h header) func() ([]string, int, error) {
	line := h.line
	return func() ([]string, int, error) {
		row, err := r.ReadString('\n')
		if errors.Is(err, io.EOF) && row != "" {
			err = nil
		}
		line++
		return strings.SplitN(row, "|", len(h.cells)), line, err
	}
}

// formulaStarts are the characters that make a spreadsheet run a cell, and the apostrophe that stops it.
const formulaStarts = "=+-@'"

// TextCell returns a cell that a spreadsheet does not run, and that a [Table] reads back unchanged.
func TextCell(text string) string {
	if text != "" && strings.ContainsRune(formulaStarts, rune(text[0])) {
		return "'" + text
	}
	return text
}

func cleanCell(cell string) string {
	return norm.NFC.String(strings.TrimPrefix(strings.TrimSpace(cell), "'"))
}

// Rows moves through the rows and yields their cells, one for each column, which are
// valid until the next row. It passes over empty rows and repeats of the header.
func (t *Table) Rows() iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for t.err == nil {
			t.source.advance()
			cells, line, err := t.next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					t.err = err
				}
				return
			}
			t.line = line
			if t.take(cells) && !yield(t.cells) {
				return
			}
		}
	}
}

var totals = regexp.MustCompile(`^(?i:(grand |sub)?totals?):?$`)

// take makes cells the current row, and reports whether it holds data.
func (t *Table) take(cells []string) bool {
	t.cells, t.written = t.cells[:0], cells
	filled := 0
	for i, cell := range cells {
		t.cells = append(t.cells, cleanCell(cell))
		if t.cells[i] != "" {
			filled = i + 1
		}
	}
	if filled > len(t.Header) {
		t.Failf("the row has %d cells, but the header has %d: quote a cell that holds the separator", filled, len(t.Header))
		return false
	}
	for len(t.cells) < len(t.Header) {
		t.cells = append(t.cells, "")
	}
	t.cells = t.cells[:len(t.Header)]
	// Files that were joined repeat the header, and with it the byte-order mark.
	t.cells[0] = strings.TrimPrefix(t.cells[0], "\ufeff")
	if totals.MatchString(t.cells[0]) && !t.IsText(0) {
		t.Failf("this looks like a row of totals: remove it, or if it is a name, write '%s", t.cells[0])
		return false
	}
	return filled > 0 && !slices.EqualFunc(t.cells, t.Header, strings.EqualFold)
}

// Column returns the index of the first of the names that the table has, or -1.
func (t *Table) Column(names ...string) int {
	for _, name := range names {
		if index := slices.Index(t.Columns, name); index >= 0 {
			return index
		}
	}
	return -1
}

// Require is [Table.Column] for a column that must be there.
func (t *Table) Require(names ...string) int {
	column := t.Column(names...)
	if column < 0 {
		t.Failf("the header has no column %s", strings.Join(names, " or "))
	}
	return column
}

// RequireDistinct fails if two columns have one name.
func (t *Table) RequireDistinct() {
	for i, name := range t.Columns {
		if name != "" && slices.Index(t.Columns, name) < i {
			t.Failf("the column %q comes twice", t.Header[i])
		}
	}
}

// Cell returns a cell of the current row. That of column -1 is empty.
func (t *Table) Cell(column int) string {
	if column < 0 {
		return ""
	}
	return t.cells[column]
}

// IsText reports whether a cell starts with an apostrophe, which marks it as text whatever it looks like.
func (t *Table) IsText(column int) bool {
	return t.Cell(column) != "" && strings.HasPrefix(strings.TrimSpace(t.written[column]), "'")
}

// Numeral is [Table.Cell] with a number's decimal comma and thousands separators undone.
func (t *Table) Numeral(column int) string {
	text, err := t.numerals.normalise(t.Cell(column))
	t.Check(column, err)
	return text
}

// Check records an error, unless it is nil, with the current line and the column's name.
func (t *Table) Check(column int, err error) {
	if err != nil {
		t.Failf("%.60s: %w", t.Header[column], err)
	}
}

// Failf records an error with the current line.
func (t *Table) Failf(message string, arguments ...any) {
	if t.err == nil {
		t.err = &Error{t.Position(), fmt.Errorf(message, arguments...)}
	}
}

// Position returns the line of the current row, or of the header before the first.
func (t *Table) Position() Position { return Position{t.source.name, t.line} }

// Err returns the table's first failure.
func (t *Table) Err() error { return t.err }

// IsRemark reports whether a column has no name, or one that marks it as notes for people.
func IsRemark(column string) bool {
	return slices.Contains([]string{"", "note", "notes", "comment", "comments", "remark", "remarks", "description"}, column)
}
