package cli

import "github.com/spf13/cobra"

func consolidationCommands() []*cobra.Command { return nil }

func hostPowerCommands() []*cobra.Command { return nil }
