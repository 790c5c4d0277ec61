package knapsack

import (
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Fill chooses demands for a host that already carries used, until no other
// fits, and returns their indices in the order chosen. Of equally good demands
// the earlier goes first.
func Fill(capacity, used []float64, demands [][]float64) (chosen []int) {
	items := make([]Item, len(demands))
	for i, demand := range demands {
		items[i] = Item{Demand: demand, Gain: LargestShare(demand, capacity), Count: 1}
	}
	pool := NewPool(items)
	used = slices.Clone(used)
	for {
		next, found := pool.Best(capacity, used, nil)
		if !found {
			return chosen
		}
		pool.Take(next)
		floats.Add(used, demands[next])
		chosen = append(chosen, next)
	}
}

// LargestShare returns the greatest share of capacity that demand takes in any
// dimension that the capacity has. It is the usual gain of an [Item].
func LargestShare(demand, capacity []float64) float64 {
	largest := 0.0
	for d, amount := range demand {
		if capacity[d] > 0 {
			largest = max(largest, amount/capacity[d])
		}
	}
	return largest
}
