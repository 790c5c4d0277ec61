package nextflow

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/snugvm/snug/internal/cluster"
)

const mebibyte = 1 << 20

const preamble = `// Resources for each process, sized by snug from past runs. Use: nextflow run ... -c THIS_FILE
// A task that fails is tried again with the next size in its list.
process {
`

// WriteConfig writes the processes as a Nextflow config.
func WriteConfig(w io.Writer, processes []Process) error {
	var config strings.Builder
	config.WriteString(preamble)
	for _, process := range processes {
		process.write(&config)
	}
	config.WriteString("}\n")
	_, err := io.WriteString(w, config.String())
	return err
}

func (p *Process) write(w *strings.Builder) {
	if len(p.MemoryBytes) == 0 {
		fmt.Fprintf(w, "    // %s keeps its settings: no task of it succeeded with a known peak.\n", selector(p.Name))
		return
	}
	sizes := make([]string, len(p.MemoryBytes))
	for i, bytes := range p.MemoryBytes {
		sizes[i] = fmt.Sprintf("%.0f.MB", bytes/mebibyte) // Nextflow's MB is a MiB
	}
	fmt.Fprintf(w, "    withName: %s {\n        // %s\n", selector(p.Name), p.evidence())
	if p.CPUs > 0 {
		fmt.Fprintf(w, "        cpus = %d\n", p.CPUs)
	}
	fmt.Fprintf(w, "        memory = { [%s][Math.min(task.attempt, %d) - 1] }\n", strings.Join(sizes, ", "), len(sizes))
	// Any failure may be for want of memory: a JVM that outgrows task.memory exits with 1, not 137.
	fmt.Fprintf(w, "        errorStrategy = 'retry'\n        maxRetries = %d\n    }\n", max(len(sizes)-1, 1))
}

func (p *Process) evidence() string {
	evidence := fmt.Sprintf("runs: %d, largest peak: %s", p.Runs, cluster.FormatAmount(cluster.Memory, p.LargestPeakBytes))
	if p.LargestRequestBytes > 0 {
		evidence += ", largest request: " + cluster.FormatAmount(cluster.Memory, p.LargestRequestBytes)
	}
	if p.Killed > 0 {
		evidence += fmt.Sprintf(", killed for memory: %d", p.Killed)
	}
	return evidence
}

var unsafeInSelector = regexp.MustCompile(`[^\w:/-]`)

// selector quotes a name twice over: as a Java regular expression, and that as a Groovy string.
func selector(name string) string {
	return "'" + unsafeInSelector.ReplaceAllStringFunc(name, func(character string) string {
		return fmt.Sprintf(`\\x{%x}`, []rune(character)[0])
	}) + "'"
}
