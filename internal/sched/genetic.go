package sched

import (
	"context"
	"math/rand/v2"
	"slices"
)

// evolve is a steady-state genetic algorithm over the machine of each task. As in
// Braun et al. (2001), one of the first generation comes from a heuristic.
func evolve(ctx context.Context, g *goal, steps int, random *rand.Rand) Schedule {
	tasks, order := len(g.tasks), g.shortestFirst()
	children := steps / (tasks + len(g.free)/8)
	mutate := func(genes []int, t int) {
		if m := random.IntN(len(g.free)); g.tasks[t].runtimes[m] < never {
			genes[t] = m
		}
	}
	score := func(genes []int) float64 { return g.score(Schedule{genes, order}) }

	size := min(32, 1+children/16)
	population, scores := make([][]int, size), make([]float64, size)
	founder := g.minMin().Machine
	for i := range population {
		population[i] = slices.Clone(founder)
		for range i * tasks / size {
			mutate(population[i], random.IntN(tasks))
		}
		scores[i] = score(population[i])
	}
	duel := func() (winner, loser int) {
		a, b := random.IntN(size), random.IntN(size)
		if scores[b] < scores[a] {
			return b, a
		}
		return a, b
	}

	child := founder
	for ; children > 0 && ctx.Err() == nil; children-- {
		mother, weak := duel()
		father, _ := duel()
		cut := random.IntN(tasks)
		copy(child, population[mother][:cut])
		copy(child[cut:], population[father][cut:])
		for range 1 + random.IntN(2) {
			mutate(child, random.IntN(tasks))
		}
		if childScore := score(child); childScore <= scores[weak] {
			population[weak], child, scores[weak] = child, population[weak], childScore
		}
	}
	return g.byStart(Schedule{population[slices.Index(scores, slices.Min(scores))], order})
}
