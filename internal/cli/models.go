package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/cluster"
	"github.com/snugvm/snug/internal/format"
)

func modelCommands() []*cobra.Command {
	return []*cobra.Command{predictCommand(), modelsCommand(), trainCommand()}
}

func predictCommand() *cobra.Command {
	var request api.PredictRequest
	command := &cobra.Command{
		Use:     "predict IMAGE [PARAM=VALUE...]",
		Short:   "Print the spec that a task would get on each host type",
		Long:    "Print the spec that a task would get on each host type.\n\nThe parameters that each category's general model uses:\n" + describeCategories(),
		Example: "  snug predict gnu-sort input_bytes=2GB --category big-data",
		Args:    cobra.MinimumNArgs(1),
		RunE: online(askStore, func(command *cobra.Command, args []string, client *api.Client) (err error) {
			request.Image = args[0]
			if request.Params, err = parseParams(args[1:]); err != nil {
				return err
			}
			if command.Flag("repeatable").Changed {
				request.Repeatable = new(command.Flag("repeatable").Value.String() == "true")
			}
			if request.Category == "" {
				model, err := api.GetModel.Call(command.Context(), client, api.ScopeQuery{Image: request.Image})
				if err != nil {
					return fmt.Errorf("%w; for a new image give --category", err)
				}
				request.Category = model.Category
			}
			prediction, err := api.Predict.Call(command.Context(), client, api.PredictInput{Body: request})
			if err != nil {
				return err
			}
			return show(command, prediction, func(w io.Writer) { printPrediction(w, prediction) })
		}),
	}
	command.Flags().StringVar((*string)(&request.Category), "category", "", "the image's `category`, if it is new")
	command.Flags().StringVar((*string)(&request.Kind), "kind", "", "the task's `kind`: process (the default), kvm, lxc or router")
	command.Flags().Bool("repeatable", false, "whether it may be run again; by default a process may and a guest may not")
	return command
}

func describeCategories() string {
	var text strings.Builder
	for _, category := range cluster.Categories() {
		var names []string
		for _, param := range category.Params() {
			names = append(names, param.Name)
		}
		fmt.Fprintf(&text, "  %-14s %s\n", category, strings.Join(names, ", "))
	}
	return text.String()
}

func parseParams(args []string) (params cluster.Params, err error) {
	params = cluster.Params{}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not a parameter: write NAME=VALUE", arg)
		}
		if _, twice := params[name]; twice {
			return nil, fmt.Errorf("the parameter %q comes twice", name)
		}
		if params[name], err = format.ParseParam(name, value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return params, nil
}

func printPrediction(w io.Writer, prediction cluster.Prediction) {
	table := newTable(w, "host type", "cpu", "memory", "disk", "network", "run time")
	alignRight(table, 2, 3, 4, 5, 6)
	for _, hostType := range slices.Sorted(maps.Keys(prediction.Specs)) {
		spec := prediction.Specs[hostType]
		row, demand := []any{hostType}, spec.Demand()
		for _, dimension := range []string{cluster.CPU, cluster.Memory, cluster.Disk, cluster.Network} {
			row = append(row, formatKnown(demand, dimension))
		}
		table.AppendRow(append(row, formatRuntime(spec)))
	}
	table.Render()
	fmt.Fprintf(w, "\nFrom the %s model, which rests on %s.\n", prediction.Model, english.Plural(prediction.Runs, "run", ""))
	if retries := prediction.RetryMemoryBytes; len(retries) > 0 {
		fmt.Fprintf(w, "Should memory run out, the next size is %s.\n", formatBytes(cluster.Known(retries[0])))
	}
}

// scopeOf reads an optional image argument and the --category flag.
func scopeOf(command *cobra.Command, args []string) cluster.Scope {
	scope := cluster.Scope{Category: cluster.Category(command.Flag("category").Value.String())}
	if len(args) > 0 {
		scope.Image = args[0]
	}
	return scope
}

func modelsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "models [IMAGE]",
		Short: "List each model's runs, age, error and failure rate, or roll one back",
		Args:  cobra.MaximumNArgs(1),
		RunE: online(askStore, func(command *cobra.Command, args []string, client *api.Client) error {
			scope := scopeOf(command, args)
			if rollBack, _ := command.Flags().GetBool("rollback"); rollBack {
				if scope == (cluster.Scope{}) {
					return errors.New("name the image or --category to roll back")
				}
				if _, err := api.RollBack.Call(command.Context(), client, api.ScopeInput{Body: scope}); err != nil {
					return err
				}
			}
			models, err := allPages(func(cursor string) ([]cluster.ModelStatus, string, error) {
				page, err := api.ListModels.Call(command.Context(), client, api.ScopeQuery{Category: scope.Category, Image: scope.Image, Cursor: cursor})
				return page.Items, page.Next, err
			})
			if err != nil {
				return err
			}
			return show(command, map[string]any{"models": models}, func(w io.Writer) { printModels(w, models) })
		}),
	}
	command.Flags().String("category", "", "only this `category`")
	command.Flags().Bool("rollback", false, "return the image's or category's model to its previous net")
	return command
}

func printModels(w io.Writer, models []cluster.ModelStatus) {
	table := newTable(w, "category", "image", "model", "runs", "trained", "memory error", "run time error", "failures")
	alignRight(table, 4, 6, 7, 8)
	for _, model := range models {
		table.AppendRow([]any{
			model.Category, cmp.Or(model.Image, "(any new one)"), model.Model, model.Runs, formatAge(model.TrainedAt),
			formatPercent(model.MemoryError), formatPercent(model.RuntimeError), formatMaybe("%.1f%%", 100, model.FailureRate),
		})
	}
	table.Render()
}

func trainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "train [IMAGE]",
		Short: "Retrain models now; a new one is kept only if it is no worse",
		Args:  cobra.MaximumNArgs(1),
		RunE: online(askStore, func(command *cobra.Command, args []string, client *api.Client) error {
			spinner := newProgress(-1, "training")
			trained, err := api.Train.Call(command.Context(), client, api.ScopeInput{Body: scopeOf(command, args)})
			if _ = spinner.Close(); err != nil {
				return err
			}
			return show(command, trained, func(w io.Writer) {
				table := newTable(w, "category", "image", "runs", "result")
				for _, model := range trained.Models {
					result := "kept the old model, as the new one was no better"
					if model.Replaced {
						result = "replaced"
					}
					table.AppendRow([]any{model.Category, cmp.Or(model.Image, "(any new one)"), model.Runs, result})
				}
				table.Render()
				fmt.Fprintf(w, "\n%d replaced, %d kept.\n", trained.Replaced, trained.Kept)
			})
		}),
	}
	command.Flags().String("category", "", "only this `category`")
	return command
}
