package cli

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/snugvm/snug/internal/cluster"
)

// alignRight right-aligns the columns with these numbers, which count from 1.
func alignRight(writer table.Writer, numbers ...int) {
	configs := make([]table.ColumnConfig, len(numbers))
	for i, number := range numbers {
		configs[i] = table.ColumnConfig{Number: number, Align: text.AlignRight, AlignHeader: text.AlignRight}
	}
	writer.SetColumnConfigs(configs)
}

func ratio(part cluster.Maybe, whole float64) cluster.Maybe {
	if value, ok := part.Get(); ok {
		return cluster.Known(value / whole)
	}
	return part
}

func formatMaybe(layout string, scale float64, number cluster.Maybe) string {
	if value, ok := number.Get(); ok {
		return fmt.Sprintf(layout, scale*value)
	}
	return unknown
}

func formatPercent(share cluster.Maybe) string { return formatMaybe("%.0f%%", 100, share) }
func formatCores(cores cluster.Maybe) string   { return formatMaybe("%.2f", 1, cores) }

func formatRuntime(spec cluster.Spec) string {
	if spec.Runtime == 0 {
		return unknown
	}
	return formatSeconds(cluster.Known(float64(spec.Runtime)))
}

func formatAge(moment time.Time) string {
	if moment.IsZero() {
		return unknown
	}
	return humanize.Time(moment)
}

func formatMoment(moment time.Time) string { return moment.Local().Format(time.DateTime) }
