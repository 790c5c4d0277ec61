// Snug sizes and packs the workloads of a private cloud.
package main

import (
	"os"

	"github.com/snugvm/snug/internal/cli"
)

func main() { os.Exit(cli.Main(cli.Snug())) }
