// Snug sizes and packs the workloads of a private cloud.
package main

import (
	"os"

	"github.com/snugvm/snug/internal/cli"
	"github.com/snugvm/snug/internal/driver/process"
)

func main() {
	process.Supervise()
	os.Exit(cli.Main(cli.Snug()))
}
