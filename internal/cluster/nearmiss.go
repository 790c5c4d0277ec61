package cluster

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// NearMiss returns the known name that name is most likely a misspelling of.
func NearMiss(name string, known []string) (meant string, ok bool) {
	if slices.Contains(known, name) {
		return "", false
	}
	// Short names differ by little on purpose: k and n, min_length and max_length.
	best := min((len(name)+4)/8, 2) + 1
	for _, candidate := range known {
		if distance := typos(strings.ToLower(name), strings.ToLower(candidate)); distance < best && !numberedApart(name, candidate) {
			meant, best, ok = candidate, distance, true
		}
	}
	return meant, ok
}

// typos is the edit distance, with two swapped letters counted as one slip.
func typos(a, b string) int {
	distance := levenshtein.ComputeDistance(a, b)
	if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b)))) {
		return 1
	}
	return distance
}

// numberedApart reports whether two names differ only in their digits, as reads1 and reads2 do.
func numberedApart(a, b string) bool {
	dropDigits := func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1
		}
		return r
	}
	return strings.Map(dropDigits, a) == strings.Map(dropDigits, b)
}
