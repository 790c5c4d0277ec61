// Agent is the snug daemon that stores samples and runs, trains models and sizes tasks.
package main

import (
	"os"

	"github.com/snugvm/snug/internal/cli"
)

func main() { os.Exit(cli.Main(cli.Agent())) }
