package plan

import (
	"cmp"
	"math"
)

// The sieve throws out most exchanges in a few instructions. It packs coarse
// amounts for the first six dimensions into the ten-bit fields of one word, so
// that one addition tells in which of them a host is sure to be overloaded, and
// one multiplication sums their weights.
const (
	fields    = 6
	fieldBits = 10
	fieldMask = 1<<fieldBits - 1
	lowBits   = (1<<(fields*fieldBits) - 1) / fieldMask // the lowest of every field
	// grades is how many sizes the sieve tells apart, which leaves two bits of a field for sums.
	grades = 1<<(fieldBits-2) - 1
	// heaviest is the greatest weight of which a field can sum one for each dimension.
	heaviest = fieldMask / fields
)

// sieve holds the grades for each unit of a dimension.
type sieve []float64

// newSieve grades bundles of up to two VMs.
func newSieve(p *problem) sieve {
	s := make(sieve, min(fields, len(p.dimensions)))
	for d := range s {
		most := 0.0
		for vm := range p.vms {
			most = max(most, p.least.row(vm)[d])
		}
		s[d] = grades / cmp.Or(min(2*most, p.largest[d]), 1)
	}
	return s
}

// packSum packs the sum of two demands.
func (s sieve) packSum(first, second []float64) (packed uint64) {
	for d, perUnit := range s {
		packed |= uint64(int(min((first[d]+second[d])*perUnit, grades))) << (d * fieldBits)
	}
	return packed
}

// packExcess packs how far a load passes a host's room. A field's top bit is
// set if it surely does, also after one bundle is added and another taken away.
func (s sieve) packExcess(excess []float64) (packed uint64) {
	for d := range fields {
		grade := -grades - 1
		if d < len(s) {
			grade = int(math.Floor(min(max(excess[d]*s[d], -grades-1), grades)))
		}
		packed |= uint64(1<<(fieldBits-1)+grade-1) << (d * fieldBits)
	}
	return packed
}

// packWeights packs them in reverse, for [sumWeights].
func (s sieve) packWeights(weights []float64) (packed uint64) {
	for d := range s {
		packed |= uint64(int(weights[d])) << ((fields - 1 - d) * fieldBits)
	}
	return packed
}

// sumWeights sums the weights of the dimensions that are surely overloaded.
func sumWeights(excess, weights uint64) uint64 {
	return (excess >> (fieldBits - 1) & lowBits) * weights >> ((fields - 1) * fieldBits) & fieldMask
}

// sift returns the first bundle from start on that, passed from one host to
// the other, leaves a sum of weights below the limit; or the number of bundles.
//
//go:noinline
func sift(bundles []uint64, start int, taker, takerWeights, giver, giverWeights, limit uint64) int {
	for i := start; uint(i) < uint(len(bundles)); i++ {
		if sumWeights(taker+bundles[i], takerWeights)+sumWeights(giver-bundles[i], giverWeights) < limit {
			return i
		}
	}
	return len(bundles)
}
