package cli

import "github.com/spf13/cobra"

func operationsCommands() []*cobra.Command { return nil }
