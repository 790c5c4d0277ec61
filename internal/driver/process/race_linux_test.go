//go:build race

package process

// The race detector makes the supervisor larger than the smallest tasks.
const raceDetector = true
