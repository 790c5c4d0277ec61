package format_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

type inner struct {
	Size  format.Size  `json:"size"`
	Share format.Share `json:"share"`
}

type settings struct {
	inner
	Name    string            `json:"name"`
	Count   int               `json:"count"`
	Port    uint16            `json:"port"`
	On      *bool             `json:"on"`
	Lease   cluster.Seconds   `json:"lease_s"`
	Timeout time.Duration     `json:"timeout"`
	Rate    format.Rate       `json:"rate"`
	Words   []string          `json:"words"`
	Labels  map[string]string `json:"labels"`
	Parts   []inner           `json:"parts"`
}

func decode(name string, content io.Reader) (settings, error) {
	result := settings{Count: 7}
	root, err := format.ParseDocument(name, content)
	if err != nil {
		return result, err
	}
	root.Decode(&result)
	return result, root.Err()
}

func utf16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestYAMLAndJSONDecodeAlike(t *testing.T) {
	const asYAML = `
name: "é\t"
on: yes
count:
port: 80
lease: 2h
timeout: 1.5
rate: 8Mbit
size: 1KiB
words: [010, 1.50, true]
labels: {rack: 1}
parts:
  - &first {size: 1MB, share: 80%}
  - {<<: *first, share: 0.5}
  - *first
`
	const asJSON = `{"name": "\u00e9\t", "on": true, "count": null, "port": 80, "lease": "2h", "timeout": 1.5, "rate": "8Mbit", "size": 1024,
		"words": ["010", 1.50, true], "labels": {"rack": 1},
		"parts": [{"size": 1e6, "share": 0.8}, {"size": "1MB", "share": 0.5}, {"size": 1000000, "share": "80%"}]}`
	want := settings{
		inner: inner{Size: 1024}, Name: "é\t", Count: 7, Port: 80, On: new(true), Lease: 7200, Timeout: 1500 * time.Millisecond, Rate: 1e6,
		Words: []string{"010", "1.50", "true"}, Labels: map[string]string{"rack": "1"},
		Parts: []inner{{1e6, 0.8}, {1e6, 0.5}, {1e6, 0.8}},
	}
	for _, text := range []string{asYAML, asJSON} {
		for _, saved := range []string{text, "\ufeff" + text, utf16(t, text), strings.ReplaceAll(text, "\n", "\r\n")} {
			got, err := decode("file", strings.NewReader(saved))
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for content, want := range map[string]string{
		"name: a\nother: 1\ntimeot: 1":        `f:2: unknown key "other": use one of`,
		"name: a\ntimeot: 1":                  `f:2: unknown key "timeot": did you mean "timeout"?`,
		"{\"name\": \"a\",\n\n\"Name\": 1}":   `f:3: unknown key "Name": did you mean "name"?`,
		"name: a\nname: b":                    `f:2: the key "name" comes twice`,
		"{\"labels\": {\"a\": 1,\n\"a\": 2}}": `f:2: labels: the key "a" comes twice`,
		"parts:\n  - size: 1\n  - size: 5s":   `f:3: size: "5s" is a time, but must be a size`,
		"count: 1.5":                          "f:1: count: 1.5 is not a whole number",
		"port: 65536":                         "f:1: port: 65536 is out of range",
		"port: -1":                            "f:1: port: -1 is out of range",
		"count: 1e30":                         "f:1: count: 1e30 is too large",
		"words: a":                            "f:1: words: expected a list, but found a single value",
		"name: [a]":                           "f:1: name: expected a single value, but found a list",
		"labels: {[a]: b}":                    "f:1: labels: expected a single value",
		"on: perhaps":                         "neither true nor false",
		"name: a\n\tcount: 1":                 "invalid YAML",
		"name: a\n---\nname: b":               "f:2: a second YAML document",
		"parts: &a [*a]":                      "inside its own anchor",
		"# nothing\n":                         "f: the file is empty",
		"name: a\nwords: [caf\xe9]":           "f:2: this is not UTF-8",
		"n\x00a\x00":                          "f:1: this is not UTF-8",
		"{\"name\": \"a\",\n\"count\": 1,\n}": "f:2: invalid JSON",
		"{\"name\": \"a\",\n\"words\": [":     "f:2: invalid JSON: unexpected EOF",
		"{\"name\": \"a\"}\n{}":               "f:2: more follows",
		"words: " + strings.Repeat("[", 50) + strings.Repeat("]", 50): "nested more than",
	} {
		_, err := decode("f", strings.NewReader(content))
		require.ErrorContains(t, err, want, content)
	}
}

// endless repeats a byte for ever.
type endless byte

func (e endless) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = byte(e)
	}
	return len(buffer), nil
}

func TestOversizedDocumentsAreRefused(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x]\n")
	for i := 1; i < 20; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for want, content := range map[string]io.Reader{
		"aliases expand":      strings.NewReader(bomb.String()),
		"as JSON":             endless('a'),
		"longer than 1 MiB":   io.MultiReader(strings.NewReader(`{"name": "`), endless('a')),
		"nested more than 32": io.MultiReader(strings.NewReader(`{"name": `), endless('[')),
	} {
		_, err := decode("f", content)
		require.ErrorContains(t, err, want)
	}
}

func FuzzDocument(f *testing.F) {
	f.Add("parts: [&a {size: 1}, {<<: [*a], share: 1%}]\nlabels: {? [a] : b}")
	f.Add(`{"words": ["\n", null], "parts": [{}], "on": false}`)
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := decode("f", strings.NewReader(content)); err != nil {
			require.ErrorAs(t, err, new(*format.Error))
		}
	})
}
