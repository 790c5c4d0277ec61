package cli

import (
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/snugvm/snug/internal/cluster"
)

// show writes a command's answer: as JSON with --json, and otherwise through forPeople.
func show(command *cobra.Command, answer any, forPeople func(io.Writer)) error {
	if asJSON, _ := command.Flags().GetBool("json"); asJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(answer)
	}
	forPeople(command.OutOrStdout())
	return nil
}

// newTable returns a table that its Render method writes to w.
func newTable(w io.Writer, header ...any) table.Writer {
	writer := table.NewWriter()
	writer.SetOutputMirror(w)
	writer.Style().Options = table.OptionsNoBordersAndSeparators
	writer.Style().Box.PaddingLeft, writer.Style().Box.PaddingRight = "", "  "
	writer.SuppressTrailingSpaces()
	writer.AppendHeader(header)
	return writer
}

// newProgress returns a bar on standard error, which shows only on a terminal.
func newProgress(total int, description string) *progressbar.ProgressBar {
	return progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription(description),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)
}

// unknown stands in a table for what was not measured.
const unknown = "-"

func formatBytes(amount cluster.Maybe) string {
	if bytes, ok := amount.Get(); ok {
		return cluster.FormatAmount(cluster.Memory, bytes)
	}
	return unknown
}

func formatSeconds(seconds cluster.Maybe) string {
	value, ok := seconds.Get()
	if !ok {
		return unknown
	}
	span := cluster.Seconds(value).Duration()
	if span < time.Minute {
		return span.Round(10 * time.Millisecond).String()
	}
	return span.Round(time.Second).String()
}
