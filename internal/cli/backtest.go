package cli

import "github.com/spf13/cobra"

func backtestCommands() []*cobra.Command { return nil }
