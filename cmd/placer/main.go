// Placer is the snug daemon that serves the API, queues tasks and places them on hosts.
package main

import (
	"os"

	"github.com/snugvm/snug/internal/cli"
)

func main() { os.Exit(cli.Main(cli.Placer())) }
