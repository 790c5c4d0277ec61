// Monitor is the snug daemon that measures one host and runs its tasks.
package main

import (
	"os"

	"github.com/snugvm/snug/internal/cli"
	"github.com/snugvm/snug/internal/driver/process"
)

func main() {
	process.Supervise()
	os.Exit(cli.Main(cli.Monitor()))
}
