package snug_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// rows lists the packages of internal from the bottom up. A package imports
// only from the rows below its own, and a subpackage also from its ancestors.
var rows = [][]string{
	{"cluster", "knapsack", "search"},
	{"calib", "sched"},
	{"plan", "predict", "sim"},
	{"control", "advise"},
	{"bus", "store", "probe", "format"},
	{"api", "driver"},
	{"web"},
	{"agent", "monitor", "placer"},
	{"cli"},
}

// The controller and all below it do no I/O and read no clock, so the simulator can drive them.
var (
	topPureRow    = rowOf("control")
	impureImports = []string{"os", "net", "syscall", "log", "crypto/rand"}
)

func rowOf(name string) int {
	top, _, _ := strings.Cut(name, "/")
	return slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row, top) })
}

func TestImportOrder(t *testing.T) {
	eachImport(t, func(file, from, imported string) {
		require.GreaterOrEqual(t, rowOf(from), 0, "%s is in no row", file)
		to, internal := strings.CutPrefix(imported, "github.com/snugvm/snug/internal/")
		if internal && !strings.HasPrefix(from, to+"/") {
			require.Less(t, rowOf(to), rowOf(from), "%s imports %s", file, to)
		}
	})
}

func TestTheCoreDoesNoIO(t *testing.T) {
	eachImport(t, func(file, from, imported string) {
		for _, impure := range impureImports {
			if rowOf(from) <= topPureRow {
				require.False(t, strings.HasPrefix(imported+"/", impure+"/"), "%s imports %s", file, imported)
			}
		}
	})
}

// eachImport visits the imports of the product's code, leaving out tests and their helper packages.
func eachImport(t *testing.T, visit func(file, from, imported string)) {
	t.Helper()
	visited := 0
	require.NoError(t, filepath.WalkDir("internal", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || strings.HasSuffix(entry.Name(), "test")):
			return filepath.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range parsed.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			visit(file, strings.TrimPrefix(filepath.ToSlash(filepath.Dir(file)), "internal/"), imported)
			visited++
		}
		return nil
	}))
	require.NotZero(t, visited)
}
