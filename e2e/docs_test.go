package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cli"
	"github.com/snugvm/snug/internal/cluster"
)

// pages returns the text of each page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	top, _ := filepath.Glob("../*.md")
	docs, _ := filepath.Glob("../docs/*.md")
	require.NotEmpty(t, docs)
	texts := map[string]string{}
	for _, path := range append(top, docs...) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = string(text)
	}
	return texts
}

func TestTheFirstCommandOfTheReadmeTightensItsSpecs(t *testing.T) {
	t.Parallel()
	require.Contains(t, pages(t)["../README.md"], "go run ./cmd/snug run examples/sort.yaml")
	tasks := ask[api.Tasks](localUser(t), "run", "../examples/sort.yaml").Tasks
	filled := func(task cluster.Task) float64 { return task.Used.PeakMemoryBytes.Or(0) / task.Spec.MemoryBytes }
	first, last := tasks[0], tasks[len(tasks)-1]
	require.Equal(t, []cluster.Model{cluster.ModelStarter, cluster.ModelImage}, []cluster.Model{first.Model, last.Model})
	require.Greater(t, filled(last), max(0.6, filled(first)))
}

func TestEveryCommandInTheDocsParses(t *testing.T) {
	programs := map[string]func() *cobra.Command{"snug": cli.Snug, "snug-agent": cli.Agent, "snug-placer": cli.Placer, "snug-monitor": cli.Monitor}
	checked := 0
	for path, text := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
			for _, line := range regexp.MustCompile(`(?m)(?:^|\| )(snug[ -][^#>|\n]*)`).FindAllStringSubmatch(block[1], -1) {
				words := strings.Fields(line[1])
				command, rest, err := programs[words[0]]().Find(words[1:])
				if err == nil {
					err = command.ParseFlags(rest)
				}
				if err == nil {
					err = command.ValidateArgs(command.Flags().Args())
				}
				assert.NoError(t, err, "%s: %s", path, line[1])
				assert.True(t, command.Runnable(), "%s: %s", path, line[1])
				checked++
			}
		}
	}
	require.NotZero(t, checked)
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	texts, punctuation := pages(t), regexp.MustCompile(`[^a-z0-9 _\n#-]`)
	for path, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, path)
			anchors := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(texts[target]), ""), " ", "-")
			assert.True(t, link[2] == "" || strings.Contains(anchors, "#-"+link[2]+"\n"), "%s: %s", path, link[0])
		}
	}
}

func TestEveryTestThatTheDocsNameExists(t *testing.T) {
	var source []byte
	require.NoError(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			var content []byte
			content, err = os.ReadFile(path)
			source = append(source, content...)
		}
		return err
	}))
	tests := string(source)
	for path, text := range pages(t) {
		for _, name := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			assert.True(t, strings.Contains(tests, "func "+name[1]+"("), "%s: %s", path, name[1])
		}
	}
}
