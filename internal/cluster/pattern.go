package cluster

import (
	"path"
	"slices"
)

// MatchesAny reports whether a name fits one of the patterns, such as "web-*". A malformed pattern fits nothing.
func MatchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}
