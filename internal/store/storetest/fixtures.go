// Package storetest keeps the fixtures that show each format version of a store still opens.
package storetest

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// WriteFixture saves what backup writes at path, compressed.
func WriteFixture(t testing.TB, path string, backup func(io.Writer) error) {
	t.Helper()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	require.NoError(t, backup(writer))
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(path, compressed.Bytes(), 0o644))
}

// Fixtures returns the content of each of the package's fixtures, of which there must be some.
func Fixtures(t testing.TB) (contents [][]byte) {
	t.Helper()
	names, err := filepath.Glob("testdata/format-*.db.gz")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		compressed, err := os.ReadFile(name)
		require.NoError(t, err)
		reader, err := gzip.NewReader(bytes.NewReader(compressed))
		require.NoError(t, err)
		content, err := io.ReadAll(reader)
		require.NoError(t, err)
		contents = append(contents, content)
	}
	return contents
}
