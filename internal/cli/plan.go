package cli

import "github.com/spf13/cobra"

func planCommands() []*cobra.Command { return nil }
