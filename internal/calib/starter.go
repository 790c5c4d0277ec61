package calib

import _ "embed" // for the starter set

// StarterCSV holds the runs that ship with snug, as a runs file. Each row was
// measured by snug from a task in examples/starter.
//
//go:embed starter.csv
var StarterCSV []byte
