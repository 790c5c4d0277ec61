package cli

import (
	"cmp"
	"runtime/debug"
)

// release is set by the linker in a packaged build.
var release string

// version is the release, or else what go install or the checkout says.
func version() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(release, cmp.Or(info, &debug.BuildInfo{}).Main.Version, "(devel)")
}
