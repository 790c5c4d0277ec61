package knapsack

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Chooser solves the knapsack problem itself, by branch and bound: which items
// that fit in some room have the greatest sum of gains.
type Chooser struct {
	// Work counts the items that it has looked at.
	Work int

	// The items are in falling order of gain for their size, which is their demand at the prices.
	prices     []float64
	items      []int32
	demands    []float64
	gain, rate []float64
	left       []int

	stack        []int32 // for each depth, the items that still fit
	room         []float64
	chosen, best []int
	bestGain     float64
	limit        int
}

// Reset gives it new items. Any positive prices for the dimensions will do, but
// the closer the gains follow them, the sooner it finds and proves the best.
func (c *Chooser) Reset(items []Item, prices []float64) {
	c.prices, c.items, c.demands = prices, c.items[:0], c.demands[:0]
	c.gain, c.rate, c.left = c.gain[:0], c.rate[:0], c.left[:0]
	for i, item := range items {
		c.demands, c.left = append(c.demands, item.Demand...), append(c.left, item.Count)
		c.gain, c.rate = append(c.gain, item.Gain), append(c.rate, item.Gain/max(floats.Dot(item.Demand, prices), 1e-100))
		if item.Gain > 0 && item.Count > 0 {
			c.items = append(c.items, int32(i))
		}
	}
	slices.SortFunc(c.items, func(a, b int32) int { return cmp.Or(cmp.Compare(c.rate[b], c.rate[a]), cmp.Compare(a, b)) })
	c.Work += 20 * len(items)
}

// Choose returns the best contents for a host that it finds within so much
// work, if they gain more than floor. They include the kept items. It also
// reports whether the search was exhaustive. The slice holds until the next call.
func (c *Chooser) Choose(capacity []float64, kept []int, floor float64, work int) (chosen []int, exhaustive bool) {
	c.room = append(c.room[:0], capacity...)
	floats.Scale(1+Slack, c.room)
	c.chosen, c.best, c.bestGain, c.limit = c.chosen[:0], c.best[:0], floor, c.Work+work
	gain := 0.0
	for _, item := range kept {
		gain += c.gain[item]
		c.put(item)
	}
	c.extend(c.items, gain)
	for range kept {
		c.undo()
	}
	return c.best, c.Work <= c.limit
}

func (c *Chooser) put(item int) {
	c.chosen = append(c.chosen, item)
	c.left[item]--
	for d, amount := range c.demand(item) {
		c.room[d] -= amount
	}
}

func (c *Chooser) undo() {
	item := c.chosen[len(c.chosen)-1]
	c.chosen = c.chosen[:len(c.chosen)-1]
	c.left[item]++
	for d, amount := range c.demand(item) {
		c.room[d] += amount
	}
}

func (c *Chooser) demand(item int) []float64 { return c.demands[item*len(c.room):][:len(c.room)] }

func (c *Chooser) extend(candidates []int32, gain float64) {
	if gain > c.bestGain {
		c.best, c.bestGain = append(c.best[:0], c.chosen...), gain
	}
	base, size := len(c.stack), floats.Dot(c.room, c.prices)
	c.keepFitting(candidates, (c.bestGain-gain)/size)
	fitting := c.stack[base:]
	for i, item := range fitting {
		// The first is tried whatever the work, so that the host gets filled.
		if gain+size*c.rate[item] <= c.bestGain || i > 0 && c.Work > c.limit {
			break
		}
		c.put(int(item))
		c.extend(fitting[i:], gain+c.gain[item])
		c.undo()
	}
	c.stack = c.stack[:base]
}

// keepFitting stacks the candidates that fit, unless the first of them is below a rate.
func (c *Chooser) keepFitting(candidates []int32, rate float64) {
	base, room := len(c.stack), c.room
	c.Work += 4
	for _, item := range candidates {
		if len(c.stack) == base && c.rate[item] <= rate {
			return
		}
		c.Work++
		least := 0.0
		for d, amount := range c.demands[int(item)*len(room):][:len(room)] {
			least = min(least, room[d]-amount)
		}
		if least == 0 && c.left[item] > 0 {
			c.stack = append(c.stack, item)
		}
	}
}
