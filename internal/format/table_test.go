package format_test

import (
	"encoding/csv"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/snugvm/snug/internal/format"
)

// readTable returns each row's name and its amount.
func readTable(content io.Reader) (cells []string, err error) {
	table, err := format.NewTable("t", content, []string{"name", "peak_size"})
	if err != nil {
		return nil, err
	}
	name, size := table.Require("name"), table.Require("peak_size")
	for range table.Rows() {
		cells = append(cells, table.Cell(name), table.Numeral(size))
	}
	return cells, table.Err()
}

func TestATableReadsAlikeHoweverItIsSaved(t *testing.T) {
	const clean = "name,peak_size\né,1.5\nb,2048\n"
	for _, saved := range []string{
		clean, "\ufeff" + clean, utf16(t, clean),
		"name,peak_size\r\né,1.5\r\nb,2048",
		"name,peak_size\re\u0301,1.5\rb,2048\r",
		"name;peak_size\né;1,5\nb;2.048\n",
		"sep=;\nname;peak_size\né;1,5\nb;2 048\n",
		"name\tpeak_size\né\t1,5\nb\t2048\n",
		"name|peak_size\né|1.5\nb|2048\n",
		"name;\tpeak_size\né;\t1.5\nb;\t2048\n",
		"Sizes by name, 2024\n\n Name , Peak Size \n\n é , 1.5 \n,\nb, \"2,048\"\n",
		"\"peak_size\",\"name\",\n1.5,é,\n2048,b,,,\n",
		"name,peak_size\né,1.5\n\ufeffname,peak_size\nb,2048\n",
	} {
		cells, err := readTable(strings.NewReader(saved))
		require.NoError(t, err, saved)
		require.Equal(t, []string{"é", "1.5", "b", "2048"}, cells, saved)
	}
}

func TestTableErrors(t *testing.T) {
	for content, want := range map[string]string{
		"\n \n":                                   "t: the file is empty",
		"a,b\n1,2\n":                              "t:1: found no header",
		"title\nname\n":                           "t:2: the header has no column peak_size",
		"title\nname,peak_size\n\na,1,5\n":        "t:4: the row has 3 cells",
		"name,peak_size\na,\"1,024\"\n":           `t:2: peak_size: "1,024" is ambiguous`,
		"name;peak_size\na;1.024\nb;1,5\n":        `t:3: peak_size: "1,5" and the earlier "1.024" disagree`,
		"name,peak_size\na,1\nTotal,1\n":          "t:3: this looks like a row of totals",
		"name,peak_size\n\"a,1\nb,2\n":            "t:2: a quotation mark is not closed",
		"name,peak_size\na,1\ncaf\xe9,2\n":        "t:3: this is not UTF-8",
		"name" + strings.Repeat(",", 2000) + "\n": "at most 1024 columns",
	} {
		_, err := readTable(strings.NewReader(content))
		require.ErrorContains(t, err, want, content)
	}
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	for _, start := range []string{"name,peak_size\n", "name|peak_size\n"} {
		_, err := readTable(io.MultiReader(strings.NewReader(start), endless('a')))
		require.EqualError(t, err, "t:2: a line or value is longer than 1 MiB")
	}
	err := format.EachLine("t", endless('a'), func(string) error { return nil })
	require.EqualError(t, err, "t:1: a line or value is longer than 1 MiB")
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[=+\-@'",;a]{1,6}`).Draw(t, "text")
		cell := format.TextCell(text)
		require.NotContains(t, "=+-@", cell[:1])
		var saved strings.Builder
		require.NoError(t, csv.NewWriter(&saved).WriteAll([][]string{{"name", "peak_size"}, {cell, "1"}}))
		cells, err := readTable(strings.NewReader(saved.String()))
		require.NoError(t, err)
		require.Equal(t, []string{text, "1"}, cells)
	})
}

func FuzzTable(f *testing.F) {
	f.Add("title\nname;peak_size\n\"a\";1.234,5 GB\n")
	f.Add("name|peak_size\na|1'000\n")
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := readTable(strings.NewReader(content)); err != nil {
			require.ErrorAs(t, err, new(*format.Error))
		}
	})
}
